"""Which files make up a log, and their content with the packing taken off."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any

from xopen import xopen

from datamodules.datasets.own_log.limits import check_size
from datamodules.errors import UserError

TEXT = {".csv", ".tsv", ".tab", ".txt"}
JSON = {".jsonl", ".ndjson", ".json"}
PARQUET = {".parquet", ".pq"}
WORKBOOK = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
FORMATS = TEXT | JSON | PARQUET | WORKBOOK
TAR = {".tar", ".tgz"}
COMPRESSED = {".gz", ".bz2", ".xz", ".zst"}

_CHUNK = 1 << 24


@dataclass(frozen=True)
class LogFile:
    """A file on disk or in an archive. Its name labels it, and is never a path to write to."""

    name: str
    open_packed: Callable[[], Any]

    @contextmanager
    def open(self, encoding: str | None = None) -> Iterator[IO[Any]]:
        """The decompressed bytes or, given an encoding, the text with plain line ends."""
        with self.open_packed() as packed, xopen(packed, "rt" if encoding else "rb", encoding=encoding, threads=0) as f:  # type: ignore[call-overload]
            yield f

    def copy_to(self, path: Path, encoding: str | None = None) -> None:
        """Write the content to `path`, text as UTF-8, and stop as soon as it passes a limit."""
        lines = size = 0
        try:
            with self.open(encoding) as source, path.open("wb") as target:
                while chunk := source.read(_CHUNK):
                    size += target.write(chunk.encode() if encoding else chunk)
                    lines += chunk.count("\n") if encoding else 0
                    check_size(self.name, lines - 1, size)
        except (UnicodeError, LookupError):
            raise UserError(
                f"{self.name} cannot be read as {str(encoding).removesuffix('-sig')} text. Name its --encoding: "
                "cp1252 for a CSV from Excel in the West, utf-16 for its “Unicode Text”."
            ) from None
        except UserError:
            raise
        except Exception as error:  # each decompressor has error types of its own
            raise _unreadable(self.name, error) from error


def split_name(name: str) -> tuple[str, str]:
    """A name without its extensions, and the extension that tells its format: `a/b.CSV.gz` gives `a/b`, `.csv`."""
    path = PurePosixPath(name)
    if path.suffix.lower() in COMPRESSED:
        path = path.with_suffix("")
    return str(path).removesuffix(path.suffix), path.suffix.lower()


def paths_of(source: Path) -> list[Path]:
    """The file itself, or the logs at any depth of a folder."""
    if not source.exists():
        raise UserError(f"There is no file or folder {source}. Check --data.")
    if not source.is_dir():
        return [source]
    return sorted(path for path in source.rglob("*") if path.is_file() and _is_log(path.relative_to(source)))


def open_files(source: Path, stack: ExitStack) -> list[LogFile]:
    """The logs in a file, folder or archive, in the order of their names. An archive stays open on `stack`."""
    paths, kind = paths_of(source), split_name(source.name)[1]
    if source.is_dir():
        openers = {path.relative_to(source).as_posix(): partial(path.open, "rb") for path in paths}
    elif kind == ".zip" or kind in TAR:
        openers = _members(source, kind, stack)
    else:
        openers = {source.name: partial(source.open, "rb")}
    if not openers:
        raise UserError(f"{source} holds no log. Its files must end in one of {' '.join(sorted(FORMATS))}.")
    return [LogFile(name, openers[name]) for name in sorted(openers)]


def _members(source: Path, kind: str, stack: ExitStack) -> dict[str, Any]:
    members: dict[str, Any]
    try:
        if kind in TAR:
            tar = stack.enter_context(tarfile.open(source))  # noqa: SIM115
            members = {item.name: partial(_open_in_tar, tar, item) for item in tar if item.isfile()}
        else:
            archive = stack.enter_context(zipfile.ZipFile(source))
            members = {i.filename: partial(archive.open, i) for i in archive.infolist() if not i.is_dir()}
    except (OSError, EOFError, zipfile.BadZipFile, tarfile.TarError) as error:
        raise _unreadable(source.name, error) from error
    logs = {PurePosixPath(name): opener for name, opener in members.items() if _is_log(PurePosixPath(name))}
    # A packed folder gives the same user ids as the folder.
    wrapped = len({path.parts[0] for path in logs}) == 1 and all(len(path.parts) > 1 for path in logs)
    return {"/".join(path.parts[wrapped:]): opener for path, opener in logs.items()}


def _open_in_tar(tar: tarfile.TarFile, item: tarfile.TarInfo) -> Any:
    member: Any = tar.extractfile(item)
    member.raw.name = item.name  # xopen goes by the name, which would be the archive's
    return member


def _is_log(path: PurePath) -> bool:
    hidden = any(part.startswith((".", "~$", "__MACOSX")) and part != ".." for part in path.parts)
    stem, kind = split_name(path.name)
    return kind in FORMATS and not hidden and stem.lower() not in {"readme", "license", "licence"}


def _unreadable(name: str, error: Exception) -> UserError:
    return UserError(f"{name} cannot be read ({error}). Check that it is whole and not locked.")
