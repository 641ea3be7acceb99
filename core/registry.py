"""The registry: numbered, immutable bundles in a folder or a bucket, and a pointer to those that serve.

current.json        the pointer
3/index.json        the list of the bundle's files, written after them
3/...               the bundle's files, and its report
replicas/           what each Triton server holds
trainer/            the trainer's lock and notes
content/, rating/   the other tasks' bundles and pointers, laid out as the click model's are
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, cast, overload

from msgspec import Struct
from msgspec.structs import replace

from core.bundle import Bundle, Envelope
from core.content.bundle import ContentBundle
from core.errors import ClickwakeError
from core.folder import CorruptError, Document, Folder
from core.rating.bundle import RatingBundle
from core.tasks import Task, option_for

BUNDLES: dict[Task, type[Envelope]] = {"click": Bundle, "content": ContentBundle, "rating": RatingBundle}

if TYPE_CHECKING:
    import typing_extensions

    # Python 3.11's own takes no default, and Triton has no other.
    Kind = typing_extensions.TypeVar("Kind", bound=Envelope, default=Bundle)
else:
    Kind = TypeVar("Kind")

MAX_CANARY_SHARE = 0.5
_POINTER = "current.json"


class Canary(Struct, frozen=True):
    version: str
    share: float
    since_ms: int


class Pointer(Document, frozen=True):
    promoted: tuple[str, ...] = ()
    """The versions made current and not rolled back, the one in force last."""
    canary: Canary | None = None
    withdrawals: int = 0
    """How often a model was taken back. The trainer then waits for new evidence."""

    @property
    def current(self) -> str | None:
        return self.promoted[-1] if self.promoted else None


class _Index(Document, frozen=True):
    files: list[str]
    refusal: str = ""


class Model(Generic[Kind]):
    """A bundle, as one version of a registry."""

    def __init__(self, version: str, files: Mapping[str, bytes], task: Task = "click") -> None:
        self.version = version
        self.files = files
        self.task = task
        self.bundle = cast(Kind, BUNDLES[task].from_files(files))

    @cached_property
    def digest(self) -> str:
        """Tells apart bundles that two registries gave the same number."""
        return sha256(b"".join(self.files[name] for name in sorted(self.files))).hexdigest()[:12]


class Registry(Generic[Kind]):
    """One task's models."""

    @overload
    def __init__(self: "Registry[Bundle]", location: str, task: Literal["click"] = "click") -> None: ...
    @overload
    def __init__(self: "Registry[ContentBundle]", location: str, task: Literal["content"]) -> None: ...
    @overload
    def __init__(self: "Registry[RatingBundle]", location: str, task: Literal["rating"]) -> None: ...
    @overload
    def __init__(self: "Registry[Any]", location: str, task: Task) -> None: ...

    def __init__(self, location: str, task: Task = "click") -> None:
        self.task: Task = task
        self.folder = Folder(location, "the registry")
        if task != "click":
            self.folder = self.folder.within(task)
        self.location = self.folder.location

    def versions(self) -> list[str]:
        """The complete bundles, oldest first."""
        return [str(n) for n in self.folder.numbers() if self.folder.get(f"{n}/index.json") is not None]

    def pointer(self) -> Pointer:
        return self.folder.read(_POINTER, Pointer) or Pointer()

    def current(self) -> str | None:
        return self.pointer().current

    def load(self, version: str | None = None) -> Model[Kind]:
        """That version, or else the current one."""
        version = version or self.current()
        if version is None:
            raise ClickwakeError(
                f"The registry {self.location} has no model. "
                f"Make one with `clickwake train{option_for(self.task)}`."
            )
        found = ((name, self.folder.get(f"{version}/{name}")) for name in self._index(version).files)
        files = {name: content for name, content in found if content is not None}
        try:
            return Model(version, files, self.task)
        except ClickwakeError as error:
            raise CorruptError(f"Model {version} in {self.location}: {error}") from None

    def refusal(self, version: str) -> str:
        """Why the gate refused that version, if it did."""
        return self._index(version).refusal

    def add(self, bundle: Kind, refusal: str = "") -> str:
        """Store a bundle under the next number. One with a `refusal` is only for the record."""
        files = bundle.files()
        while not self.folder.claim(f"{(version := max(self.folder.numbers(), default=0) + 1)}/.claim"):
            pass
        for name, content in files.items():
            self.folder.put(f"{version}/{name}", content)
        self.folder.write(f"{version}/index.json", _Index(list(files), refusal))
        return str(version)

    def publish(self, bundle: Kind) -> str:
        """Add a bundle. The first one becomes current."""
        version = self.add(bundle)
        if self.current() is None:
            self.promote(version)
        return version

    def promote(self, version: str) -> None:
        """This ends any canary's trial."""
        self._check(version)
        old = self.pointer()
        displaced = old.canary.version if old.canary else old.current or version
        promoted = (*(other for other in old.promoted if other != version), version)
        withdrawals = old.withdrawals + (int(version) < int(displaced))
        self.folder.write(_POINTER, Pointer(promoted, None, withdrawals))

    def start_canary(self, version: str, share: float) -> None:
        """Or change the share of the one on trial."""
        if self.task != "click":
            raise ClickwakeError(
                f"A {self.task} model cannot be a canary: only click predictions are archived, so nothing "
                "could judge it. Promote it, and roll it back if need be."
            )
        if not 0 < share <= MAX_CANARY_SHARE:
            raise ClickwakeError(
                f"A canary cannot have a share of {share:g}. Give a fraction above 0 and up to "
                f"{MAX_CANARY_SHARE}, such as 0.05 for 5% of users."
            )
        self._check(version)
        old = self.pointer()
        if old.current in (None, version):
            raise ClickwakeError(f"Model {version} needs another model to be current, to be tried against.")
        same = old.canary is not None and old.canary.version == version
        since_ms = old.canary.since_ms if old.canary and same else int(time.time() * 1000)
        self.folder.write(_POINTER, replace(old, canary=Canary(version, share, since_ms)))

    def withdraw_canary(self) -> None:
        old = self.pointer()
        self.folder.write(_POINTER, Pointer(old.promoted, None, old.withdrawals + 1))

    def roll_back(self) -> str:
        """Return to the latest sound version that was current before this one."""
        old = self.pointer()
        for kept in reversed(range(1, len(old.promoted))):
            with suppress(CorruptError):
                version = self.load(old.promoted[kept - 1]).version
                self.folder.write(_POINTER, Pointer(old.promoted[:kept], None, old.withdrawals + 1))
                return version
        raise ClickwakeError(f"No earlier model that can be loaded was ever current in {self.location}.")

    def _check(self, version: str) -> None:
        self.load(version)
        if refusal := self.refusal(version):
            raise ClickwakeError(f"Model {version} cannot serve, as the gate refused it. {refusal}")

    def _index(self, version: str) -> _Index:
        if (index := self.folder.read(f"{version}/index.json", _Index)) is None:
            raise CorruptError(f"The registry {self.location} has no complete model {version}.")
        return index
