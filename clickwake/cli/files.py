"""The files that commands read and write, and the options that several of them share."""

import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clickwake.cli.terminal import note, printable
from core.errors import ClickwakeError
from core.tasks import Task

if TYPE_CHECKING:
    from core.ads import Ad
    from core.codec import Codec
    from core.events import Event

STDOUT = Path("-")

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...", help="Events as JSON Lines, CSV or Parquet, gzipped or not, or an archive."
    ),
]
RegistryOption = Annotated[
    str | None,
    typer.Option("--registry", metavar="DIR", help="The models' folder or URL. By default, the setting."),
]
TaskOption = Annotated[Task, typer.Option(help="Which kind of model.")]
AdsOption = Annotated[
    Path | None, typer.Option("--ads", metavar="FILE", help="The ads' text and keywords, for --task content.")
]


def ads_in(path: Path | None, task: Task) -> list["Ad"]:
    if path is None:
        if task == "content":
            raise ClickwakeError("The content model reads the ads' text and keywords. Give --ads FILE.")
        return []
    if task != "content":
        raise ClickwakeError("Only the content model reads ads. Add --task content, or leave out --ads.")
    from core.catalogue import read_ads

    return list(read_ads([path]))


def events_in(paths: Sequence[Path], codec: "Codec") -> Iterator["Event"]:
    """A missing file fails now, before the others have taken their time."""
    from core.files import read_events

    for path in paths:
        path.stat()

    def events() -> Iterator["Event"]:
        empty = []
        for path in paths:
            own = _archived(path) if (path / "manifests").is_dir() else read_events([path], codec)
            if (first := next(own, None)) is None:
                empty.append(str(path))
            else:
                yield first
                yield from own
        if len(empty) == len(paths):
            raise ClickwakeError(f"There are no events in {', '.join(empty)}. Give a file that has some.")
        if empty:
            note(f"There are no events in {', '.join(empty)}.")

    return events()


def _archived(folder: Path) -> Iterator["Event"]:
    from core.settings import Settings

    try:
        from core.archive import Archive
    except ImportError:
        raise ClickwakeError(f"{folder}: an archive needs polars. Install clickwake[train].") from None
    return Archive(Settings.load().replace({"archive.location": str(folder)})).events()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which becomes `path` only if all goes well. A pipe or a device is its own draft."""
    if path.is_char_device() or path.is_fifo() or path.parent in (Path("/dev"), Path("/dev/fd")):
        yield path
        return
    if path.is_dir():
        raise ClickwakeError(f"{path} is a folder. Name a file.")
    target = path.resolve()
    # It ends as the name does, since that tells the format.
    draft = target.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        draft.touch()
    except OSError as error:
        raise ClickwakeError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        yield draft
        draft.replace(target)
    except ClickwakeError as error:
        raise ClickwakeError(str(error).replace(str(draft), str(path))) from None
    finally:
        draft.unlink(missing_ok=True)


def write_json_lines(path: Path, records: Iterable[object]) -> int:
    """Returns how many were written."""
    from msgspec.json import Encoder

    encode, count = Encoder().encode, 0

    def lines() -> Iterator[bytes]:
        nonlocal count
        for record in records:
            count += 1
            yield encode(record) + b"\n"

    if path == STDOUT:
        terminal = sys.stdout.isatty()
        sys.stdout.buffer.writelines(map(_escaped, lines()) if terminal else lines())
        sys.stdout.buffer.flush()
    elif path.suffix.lower() in (".csv", ".tsv", ".parquet", ".gz"):
        raise ClickwakeError(f"{path} would hold plain JSON Lines. End its name in .jsonl.")
    else:
        with replacing(path) as draft, draft.open("wb") as file:
            file.writelines(lines())
    return count


def _escaped(line: bytes) -> bytes:
    return printable(line[:-1].decode()).encode() + b"\n"


def same_file(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()
