"""The state of the whole deployment, read from the services themselves. Nobody looking costs nothing."""

from clickwake.api.lookout.lookout import Lookout

__all__ = ["Lookout"]
