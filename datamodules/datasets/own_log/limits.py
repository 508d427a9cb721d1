"""How large a log may be."""

from datamodules.errors import UserError

MAX_ROWS = 100_000_000
MAX_BYTES = 32 * 10**9


def check_size(name: str, rows: int = 0, size: int = 0) -> None:
    """Refuse a log as soon as it passes a limit. `size` is one file's bytes, unpacked."""
    if rows > MAX_ROWS:
        raise UserError(f"{name} takes the log past the limit of {MAX_ROWS:,} rows. Keep fewer users or days.")
    if size > MAX_BYTES:
        raise UserError(f"{name} is past the limit of {MAX_BYTES:,} bytes a file. Keep fewer columns, or split it.")
