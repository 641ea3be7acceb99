"""End every failure that a user can cause with one message, and leave bugs their traceback."""

import logging
import ssl
from typing import Any

import typer
from typer.core import TyperGroup

from clickwake.cli.terminal import note
from core.errors import ClickwakeError, OutageError

_EXTRAS = {
    module: extra
    for extra, modules in {
        "train": "jinja2 matplotlib optuna polars scipy sklearn sqlalchemy threadpoolctl torch",
        "stream": "aiokafka cramjam faust grpc kafka prometheus_client redis tritonclient uvloop",
        "ledger": "coincurve cryptography eth_abi eth_account eth_utils pymysql web3",
        "all": "platformdirs psutil rattler",
    }.items()
    for module in modules.split()
}
# These use libraries that several extras share, and the first that has one may be far too large.
_OWN_EXTRAS = {
    "archiver": "archive",
    "catalogue": "archive",
    "demo": "all",
    "ledger": "ledger",
    "privacy": "archive,ledger",
    "trainer": "train",
    "up": "all",
}


class Explaining(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        # These log each attempt to connect, and then raise the same news.
        for library in ("aiokafka", "kafka"):
            logging.getLogger(library).setLevel(logging.CRITICAL)
        try:
            return super().invoke(ctx)
        except Exception as error:
            if (message := _explanation(error, ctx.invoked_subcommand)) is None:
                raise
            note(f"Error: {message}")
            raise typer.Exit(1) from None


def _explanation(error: Exception, command: str) -> str | None:
    match error:
        case OutageError():
            return f"{str(error).rstrip('.')}. Check that it is running, and its address and credentials."
        case ClickwakeError():
            return str(error)
        case ModuleNotFoundError(name=str(name)) if extra := _EXTRAS.get(name.partition(".")[0]):
            extra = "archive" if (command, name) == ("doctor", "polars") else _OWN_EXTRAS.get(command, extra)
            return (
                f"This needs {name}, which is not installed. Install Clickwake with its `{extra}` extra: "
                f"in its source folder, pip install '.[{extra}]'"
            )
        case BrokenPipeError():
            return None  # Typer ends quietly.
        case ssl.SSLError():
            return f"TLS failed: {error}. Check that tls.ca, tls.cert and tls.key name matching PEM files."
        case OSError():
            return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return None
