"""Find and read files, packed or not. Nothing is ever written under a name from an archive."""

import io
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from datamodules.errors import UserError

_Members = Iterator[tuple[str, IO[bytes]]]

_PACKED = r"\.(?:gz|bz2|xz|zst|tar|tgz|zip|rar)"
_COMPRESSED = {"gz": rb"\x1f\x8b", "bz2": rb"BZh\d1AY&SY", "xz": rb"\xfd7zXZ\0", "zst": rb"\x28\xb5\x2f\xfd"}
_WORKBOOK = re.compile(rf"(?i)\.(?:xls[xmb]|ods)(?:{_PACKED})?$")  # a zip that is one document
_BUFFER = 1 << 20


def locate(path: Path, stem: str, advice: str) -> Path:
    """`path` if it is a file, else the nearest file under it whose name, less suffixes, matches `stem` in any case."""
    if path.is_file():
        return path
    if not path.is_dir():
        raise UserError(f"{path} does not exist. {advice}")
    for level in ("*", "*/*", "*/*/*"):
        found = sorted(file for file in path.glob(level) if re.search(_named(stem), file.name) and file.is_file())
        if len({file.parent for file in found}) > 1:
            raise UserError(f"{path} holds several copies: {', '.join(map(str, found))}. Give the folder of one.")
        if found:  # an archive beats its unpacked copy, since it carries a checksum
            return max(found, key=lambda file: bool(re.match(f"(?i){_PACKED}", file.suffix)))
    raise UserError(f"{path} lacks a file. {advice}")


def read_each[T](path: Path, wanted: Callable[[str], object], read: Callable[[str, IO[bytes]], T]) -> Iterator[T]:
    """Call `read(name, stream)` on the file at `path` or, if it is an archive, on each member that is `wanted`.

    Packing is told by content, since names mislead: LSApp's `.tsv.gz` is a gzipped tar.
    """
    try:
        with path.open("rb") as file:
            for name, stream in _expand(path.name, file, wanted, path):
                yield read(name, stream)
    except UserError:
        raise
    except Exception as error:  # each decompressor has error types of its own
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error
        raise UserError(f"{path} is damaged, cut short or locked ({error}). Get a fresh copy.") from error


def unpack(path: Path, wanted: str) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file in `path` whose name matches `wanted`, through any archives in archives."""
    for name, content in read_each(
        path, re.compile(f"(?i:{_PACKED})$|{wanted}").search, lambda name, stream: (name, stream.read())
    ):
        whole_name = path.absolute().as_posix() if name == path.name else name
        if re.search(wanted, whole_name):
            yield whole_name, content


def unpack_one(path: Path, stem: str) -> bytes:
    """The content of the file in `path` that is named as in `locate`, or else of the one that dwarfs all others."""
    found = [content for _, content in list(unpack(path, _named(stem))) or unpack(path, "")]
    largest = max(found, key=len, default=b"")
    if not found or sum(len(content) for content in found if content != largest) > len(largest) / 10:
        raise UserError(f"{path} should hold one data file, but holds {len(found)}. Unpack it, or get a fresh copy.")
    return largest


class _Stream(io.RawIOBase):
    """Any source of bytes as a stream that cannot seek, which is all that a member of a streamed tar can be."""

    def __init__(self, source: Any) -> None:
        self.readinto, self.readall = source.readinto, source.read  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True


def _named(stem: str) -> str:
    return rf"(?i:(?:^|/)(?:{stem})(?:\.txt|\.tsv|\.rds)?(?:{_PACKED})*$)"


def _expand(name: str, raw: Any, wanted: Callable[[str], object], path: Path | None = None) -> _Members:
    """`path` is given where `raw` is a file on disk."""
    in_memory = isinstance(raw, io.BytesIO)  # which can be read whole with no copy
    file: Any = raw if path or in_memory else io.BufferedReader(_Stream(raw), _BUFFER)
    head = file.getvalue()[:262] if in_memory else file.peek(262)
    compression = next((kind for kind, magic in _COMPRESSED.items() if re.match(magic, head)), None)
    if compression:
        yield from _expand(name, xopen(file, "rb", threads=0, format=compression), wanted)
        return
    if head.startswith(b"PK\x03\x04") and not _WORKBOOK.search(name):
        members = _zip_members(file if path else io.BytesIO(file.read()), wanted)
    elif head.startswith(b"Rar!\x1a\x07"):
        members = _rar_members(name, path, wanted)
    elif head[257:262] == b"ustar":
        members = _tar_members(file, wanted)
    else:
        yield name, file
        return
    yield from _contents(members, wanted)


def _contents(members: _Members, wanted: Callable[[str], object]) -> _Members:
    """The files among an archive's members. A stray archive that will not open matters only if there are none."""
    found, failure = False, None
    for name, stream in members:
        inner = _expand(name, stream, wanted)
        try:
            first = next(inner, None)
        except Exception as error:
            if not re.search(r"(?i)\.(tar|tar\.gz|tgz|zip|rar)$", name):
                raise
            failure = error
            continue
        if first:
            found = True
            yield first
            yield from inner
    if failure and not found:
        raise failure


def _zip_members(file: IO[bytes], wanted: Callable[[str], object]) -> _Members:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if not member.is_dir() and wanted(member.filename):
                yield member.filename, archive.open(member)


def _tar_members(file: IO[bytes], wanted: Callable[[str], object]) -> _Members:
    with tarfile.open(fileobj=file, mode="r|", bufsize=_BUFFER) as archive:
        for member in archive:
            if member.isfile() and wanted(member.name) and (stream := archive.extractfile(member)):
                yield member.name, stream
    while file.read(_BUFFER):  # a compressed tar's checksum comes last
        pass


def _rar_members(name: str, path: Path | None, wanted: Callable[[str], object]) -> _Members:
    if path is None:
        raise UserError(f"{name} is a RAR archive inside another archive. Unpack the outer one.")
    try:
        from unrar.cffi.unrarlib import FLAGS_RHDF_DIRECTORY, RarArchive
    except ImportError:
        raise UserError(
            f"{path} is a RAR archive, and unrar2-cffi, which reads those, is not installed (it has no wheel for ARM "
            "Linux). Unpack the archive with another tool, and give a folder of only the unpacked files with --data."
        ) from None
    # RarFile.read copies all that it has so far for every chunk, so collect the chunks here.
    with RarArchive.open_for_processing(str(path.absolute())) as archive:
        for header in archive.iterate_headers():
            content, member = io.BytesIO(), header.FileNameW.replace("\\", "/")
            header.test(content.write)
            if not header.Flags & FLAGS_RHDF_DIRECTORY and wanted(member):
                content.seek(0)
                yield member, content
