"""What a user states about a file. Each statement takes the place of a guess."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, TypedDict

from metaprior.common.errors import MetapriorError
from metaprior.tables.labels import text_of, values_of

type Rows = int | Sequence[int] | Literal[False]
type Codes = str | float | Sequence[str | float]
type Missing = Codes | Mapping[str | None, Codes]

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReadOptions(TypedDict, total=False):
    """The keywords of `read_studies`, for the functions that hand them on."""

    sheet: str | None
    header: Rows | None
    sep: str | None
    encoding: str | None
    decimal: Literal[".", ","] | None
    missing: Missing | None
    columns: str | Sequence[str] | None
    pooled: Rows | None


@dataclass(frozen=True)
class Stated:
    """The options, checked and in one form each. None leaves the matter to a guess."""

    sheet: str | None = None
    header: tuple[int, ...] | None = None
    """Rows counted from 1; empty if there is no header."""
    sep: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    missing: tuple[tuple[str | None, str], ...] | None = None
    """Pairs of a column's name, or None for every column, and a code."""
    columns: tuple[str, ...] | None = None
    pooled: tuple[int, ...] | None = None


def option(name: str) -> str:
    """How a message names an option, to users of Python and of the commands alike."""
    return f"{name}= or --{name}"


def checked(options: ReadOptions) -> Stated:
    checks: dict[str, Callable[[object], Any]] = {
        "decimal": _decimal,
        "sheet": str,
        "header": partial(_rows, name="header"),
        "sep": _separator,
        "encoding": _encoding,
        "missing": _missing,
        "columns": _columns,
        "pooled": partial(_rows, name="pooled"),
    }
    given = [name for name in checks if options.get(name) is not None]
    return Stated(**{name: checks[name](options.get(name)) for name in given})


def _unfit(spelling: str, takes: str, given: object) -> MetapriorError:
    return MetapriorError(f"{spelling} takes {takes}, not {given!r}.")


def _decimal(given: object) -> object:
    if given not in (".", ","):
        raise MetapriorError(f"The decimal mark is '.' or ',', not {given!r}.")
    return given


def _rows(given: object, name: str) -> tuple[int, ...]:
    rows = [] if given is False else values_of(given)
    if not all(isinstance(row, Integral) and int(row) >= 1 for row in rows):
        raise MetapriorError(
            f"{option(name)} takes rows as a spreadsheet counts them, from 1, not {given!r}. "
            f"If there is no such row, write {name}=False or --{name} none."
        )
    return tuple(sorted(set(map(int, rows))))


def _separator(given: object) -> str:
    sep = SEPARATOR_NAMES.get(str(given).lower(), given)
    if not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n':
        raise _unfit(option("sep"), "one character, 'tab' or 'space'", given)
    return sep


def _encoding(given: object) -> str:
    try:
        "a".encode(str(given))  # Fails also for codecs that are not for text, such as zlib.
    except (LookupError, ValueError):
        raise _unfit(option("encoding"), "a name such as 'utf-8' or 'cp1250'", given) from None
    return codecs.lookup(str(given)).name


def _missing(given: object) -> tuple[tuple[str | None, str], ...]:
    by_column = given if isinstance(given, Mapping) else {None: given}
    pairs = [(name, code) for name, codes in by_column.items() for code in values_of(codes)]
    if not all(isinstance(code, str | Real) for _, code in pairs):
        raise _unfit("missing=", "codes, as in -999, [-999, 'ND'] or {'age': 99}", given)
    return tuple((name, text_of(code).strip()) for name, code in pairs)


def _columns(given: object) -> tuple[str, ...]:
    names = given.split(",") if isinstance(given, str) else values_of(given)
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise _unfit(option("columns"), "names or letters, as in 'study,y,se' or 'A:C'", given)
    return tuple(" ".join(name.split()) for name in names)
