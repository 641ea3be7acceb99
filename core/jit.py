"""The one way in which Clickwake compiles a function with numba."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., object])

_SOURCES = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_DIGEST = sha256(
    b"".join(source for source in _SOURCES if b"core.jit" in source or b"numba" in source)
).digest()


class _Stamped:
    """Numba checks only a function's own file, and would go on running an old copy of one that it calls."""

    def get_source_stamp(self: Any) -> object:
        return super().get_source_stamp(), _DIGEST  # type: ignore[misc]


class InChosenFolder(_Stamped, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    pass


class BesideTheSource(_Stamped, caching.InTreeCacheLocator):  # type: ignore[misc]
    pass


class InUserCache(_Stamped, caching.UserWideCacheLocator):  # type: ignore[misc]
    pass


def compiled(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and release the GIL while it runs."""
    locators = InChosenFolder, BesideTheSource, InUserCache
    numba.config.CACHE_LOCATOR_CLASSES = ",".join(f"{__name__}.{locator.__name__}" for locator in locators)
    return cast(
        Function, numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    )
