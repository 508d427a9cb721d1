"""Which files make up a log, and a plain copy of each."""

import io
import re
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from uuid import uuid4

from datamodules.archives import read_each
from datamodules.errors import UserError

MAX_BYTES = 32 * 10**9
FORMATS = {  # each one's extensions, and how its files open
    "Parquet": (".parquet .pq", rb"PAR1"),
    "SQLite": (".db .sqlite .sqlite3", rb"SQLite format 3\0"),
    "workbook": (".xlsx .xlsm .xlsb .xls .ods", rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "JSON": (".json .jsonl .ndjson", rb'\s*(\[\s*)?\{\s*"'),
    "text": (".csv .tsv .tab .txt", rb"(?!)"),
}
_NOT_READ = rb"(?i)\s*(?:<(?:!doctype )?(html)|<\?(xml)|%(pdf)|-- (mysql|mariadb|postgresql))"
_BY_EXTENSION = {extension: name for name, (extensions, _) in FORMATS.items() for extension in extensions.split()}


class LogFile(NamedTuple):
    name: str  # what the user calls it, and never a path to write to
    format: str
    copy: Path  # its unpacked content; text is UTF-8 with plain line ends


def split_name(name: str) -> tuple[str, str]:
    """A name without its extensions, and the extension that tells its format: `a/b.CSV.gz` gives `a/b`, `.csv`."""
    path = PurePosixPath(re.sub(r"(?i)\.(gz|bz2|xz|zst)$", "", name))
    return str(path).removesuffix(path.suffix), path.suffix.lower()


def paths_of(source: Path) -> dict[str, Path]:
    """By name, the file itself or the logs at any depth of a folder."""
    if not source.exists():
        raise UserError(f"There is no file or folder {source}. Check --data.")
    paths = {path.relative_to(source).as_posix(): path for path in sorted(source.rglob("*")) if path.is_file()}
    return {name: path for name, path in paths.items() if _is_log(name)} if source.is_dir() else {source.name: source}


def copy_files(source: Path, folder: Path, encoding: str | None) -> list[LogFile]:
    """Unpack the logs of a file, folder or archive into `folder`. They come in the order of their names."""
    copy = partial(_copy, folder, encoding or "utf-8")
    found = [(name, file) for name, path in paths_of(source).items() for file in read_each(path, _is_log, copy)]
    if not found:
        raise UserError(f"{source} holds no file ending in {' '.join(_BY_EXTENSION)}. Export CSV or JSON, not HTML.")
    if source.is_dir():
        return [file._replace(name=name) for name, file in found]
    paths = [PurePosixPath(file.name).parts for _, file in found]
    wrapped = len({parts[0] for parts in paths}) == 1 and min(map(len, paths)) > 1  # a packed folder reads as itself
    return sorted(file._replace(name="/".join(parts[wrapped:])) for (_, file), parts in zip(found, paths, strict=True))


def _copy(folder: Path, encoding: str, name: str, stream: Any) -> LogFile:
    opening, extension = stream.peek(200).removeprefix(b"\xef\xbb\xbf"), split_name(name)[1]
    found = (format for format, (_, pattern) in FORMATS.items() if re.match(pattern, opening))
    file = LogFile(name, next(found, _BY_EXTENSION.get(extension, "text")), folder / uuid4().hex)
    if other := re.match(_NOT_READ, opening):
        what = b"".join(other.groups(b"")).decode().upper()
        raise UserError(f"{name} is {what}, which is not read. Export the log as CSV or JSON.")
    try:
        is_text = file.format in ("text", "JSON")
        with io.TextIOWrapper(stream, encoding) if is_text else stream as source, file.copy.open("wb") as target:
            while chunk := source.read(1 << 24):  # files that were pasted together have a byte order mark each
                target.write(chunk.replace("\ufeff", "").encode() if isinstance(chunk, str) else chunk)
                if target.tell() > MAX_BYTES:
                    raise UserError(f"{name} is past the limit of {MAX_BYTES:,} bytes a file. Keep fewer columns.")
    except UnicodeError, LookupError:
        raise UserError(
            f"{name} cannot be read as {encoding} text. If it is text, name its --encoding: cp1252 for a CSV from "
            "Excel in the West, utf-16 for its “Unicode Text” and for PowerShell's output. If not, export it as CSV."
        ) from None
    return file


def _is_log(name: str) -> bool:
    hidden = re.search(r"(^|/)(\.[^./]|~\$|__MACOSX)|(?i:(^|/)(readme|licen[cs]e|thumbs)\.[^/]*$)", name)
    return split_name(name)[1] in _BY_EXTENSION and not hidden
