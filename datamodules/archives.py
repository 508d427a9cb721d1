"""Find files by name, packed or not. Archives are read in memory, so they can write nothing."""

import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from unrar.cffi.unrarlib import FLAGS_RHDF_DIRECTORY, BadRarFile, RarArchive

from datamodules.errors import UserError

_PACKED = r"\.(?:gz|tar|tgz|zip|rar)"
# RuntimeError is what zipfile raises for a password or an unknown method of compression.
_DAMAGE = (EOFError, RuntimeError, gzip.BadGzipFile, zlib.error, tarfile.TarError, zipfile.BadZipFile, BadRarFile)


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


def unpack(path: Path, wanted: str) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file in `path` whose name matches `wanted`, through any layers of packing."""
    try:
        with path.open("rb") as file:
            for name, content in _expand(path.absolute().as_posix(), file, re.compile(wanted)):
                if re.search(wanted, name):
                    yield name, content
    except _DAMAGE as error:
        raise UserError(f"{path} is damaged, cut short or locked ({error}). Get a fresh copy.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def unpack_one(path: Path, stem: str) -> bytes:
    """The content of the file in `path` that is named as in `locate`, or of its only file, whatever the name."""
    found = list(unpack(path, _named(stem))) or list(unpack(path, ""))
    if len(found) != 1:
        raise UserError(f"{path} should hold one data file, but holds {len(found)}. Unpack it, or get a fresh copy.")
    return found[0][1]


def _named(stem: str) -> str:
    return rf"(?i)(?:^|/)(?:{stem})(?:\.txt|\.tsv)?(?:{_PACKED})*$"


def _expand(name: str, file: BinaryIO, wanted: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    """Go by content, since names mislead: LSApp's `.tsv.gz` is a gzipped tar."""
    head = file.read(262)
    file.seek(0)
    if head.startswith(b"\x1f\x8b"):
        yield from _expand(name, io.BytesIO(gzip.decompress(file.read())), wanted)
        return
    if head.startswith(b"PK\x03\x04"):
        members = _zip_members(file)
    elif head.startswith(b"Rar!\x1a\x07"):
        members = _rar_members(name, file)
    elif head[257:] == b"ustar":
        members = _tar_members(file)
    else:
        yield name, file.read()
        return
    for member, read in members:
        if wanted.search(member) or re.search(f"(?i){_PACKED}$", member):
            yield from _expand(member, io.BytesIO(read()), wanted)


_Members = Iterator[tuple[str, Callable[[], bytes]]]


def _zip_members(file: BinaryIO) -> _Members:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                yield member.filename, partial(archive.read, member)


def _tar_members(file: BinaryIO) -> _Members:
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                yield member.name, content.read


def _rar_members(name: str, file: BinaryIO) -> _Members:
    if isinstance(file, io.BytesIO):
        raise UserError(f"{name} is a RAR archive inside another archive. Unpack the outer one.")
    # RarFile.read copies all that it has so far for every chunk, so collect the chunks here.
    with RarArchive.open_for_processing(name) as archive:
        for header in archive.iterate_headers():
            content = io.BytesIO()
            header.test(content.write)
            if not header.Flags & FLAGS_RHDF_DIRECTORY:
                yield header.FileNameW.replace("\\", "/"), content.getvalue
