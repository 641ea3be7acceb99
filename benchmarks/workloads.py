"""The three logs that speed is measured on: long histories, short ones, and very many users."""

from collections.abc import Sequence
from itertools import groupby, islice
from operator import attrgetter

import numpy as np

from benchmarks.datasets import kuairand_path, msnbc_events
from clickwake.simulator import Traffic, simulate
from core.codec import Codec
from core.events import Browse, Event
from core.files import read_events
from core.steps import tag

_MSNBC_VIEWS = 600_000
_USERS, _EVENTS = 1_000_000, 1_500_000


def logs(one_user_in: int) -> dict[str, list[Event]]:
    """Each in the order of its arrival. With fewer users, histories are as long as ever."""
    return {
        "KuaiRand": kuairand(one_user_in),
        "MSNBC": interleaved(list(islice(msnbc_events(), _MSNBC_VIEWS // one_user_in))),
        "Simulated": list(simulate(Traffic(users=_USERS // one_user_in, events=_EVENTS // one_user_in))),
    }


def kuairand(one_user_in: int) -> list[Event]:
    return [e for e in read_events([kuairand_path()], Codec()) if tag(e.user or "") % one_user_in == 0]


def interleaved(views: Sequence[Browse]) -> list[Event]:
    """Views given user after user, each user's in their order but at random places among everyone's."""
    lengths = [len(list(own)) for _, own in groupby(views, attrgetter("user"))]
    owners = np.random.default_rng(0).permutation(np.repeat(np.arange(len(lengths)), lengths))
    return [views[row] for row in np.argsort(np.argsort(owners, kind="stable")).tolist()]
