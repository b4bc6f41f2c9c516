"""The largest tables that are read or stored. Each is far above any real literature table."""

from pathlib import Path

from metaprior.common.errors import MetapriorError

ROWS = 1_000_000
COLUMNS = 1_000
CELLS = 50_000_000
FILE_BYTES = 200_000_000
UNPACKED_BYTES = 1_000_000_000
CELL_CHARACTERS = 100_000
ADVICE = "Keep only the studies and the columns that you need."


def exceeded(opening: str, limit: str) -> MetapriorError:
    return MetapriorError(f"{opening} more than {limit}, which is the limit. {ADVICE}")


def check_shape(rows: int, columns: int, subject: str = "The table") -> None:
    counts = (rows, ROWS, "rows"), (columns, COLUMNS, "columns"), (rows * columns, CELLS, "cells")
    for count, most, noun in counts:
        if count > most:
            raise exceeded(f"{subject} has", f"{most:,} {noun}")


def check_size(size: int, most: int, subject: str, advice: str = ADVICE) -> None:
    if size > most:
        sizes = f"{size / 1e6:,.0f} MB, and the limit is {most / 1e6:,.0f} MB"
        raise MetapriorError(f"{subject} takes {sizes}. {advice}")


def file_bytes(path: Path, most: int = FILE_BYTES, advice: str = ADVICE) -> bytes:
    """A file's content, if it is there and not too large."""
    try:
        check_size(path.stat().st_size, most, str(path), advice)
        with path.open("rb") as file:
            content = file.read(-1 if path.is_file() else most + 1)  # A pipe has no size.
    except OSError as error:
        raise MetapriorError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    check_size(len(content), most, str(path), advice)
    return content
