"""Options that several commands share, and how commands print."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from metaprior.common.errors import MetapriorError

RegistryPath = Annotated[
    Path | None,
    typer.Option(
        "--registry",
        metavar="PATH",
        help="The registry file. By default METAPRIOR_REGISTRY, or else one in your data folder.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="COL=VALUE",
        help="Keep the rows with this value; COL!=VALUE leaves them out. Repeat for more.",
    ),
]
Revision = Annotated[
    int | None, typer.Option("--revision", help="An earlier revision of the collection.")
]


def text_option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


# How to read a file. A command that takes one declares all eight, and hands them to `reading`.
Sheet = Annotated[
    str | None, text_option("--sheet", "NAME", "The sheet or R object, if there are several.")
]
Header = Annotated[
    str | None, text_option("--header", "ROWS", "The rows of column names: 3, or 3,4, or none.")
]
Sep = Annotated[
    str | None, text_option("--sep", "CHAR", "What separates cells: a character, tab or space.")
]
Encoding = Annotated[
    str | None, text_option("--encoding", "NAME", "The file's encoding, such as cp1250.")
]
DecimalMark = Annotated[str | None, text_option("--decimal", "MARK", "The decimal mark: . or ,")]
Missing = Annotated[
    list[str] | None,
    text_option("--missing", "CODE", "A code for a blank: -999, or age=99. Repeat for more."),
]
Columns = Annotated[
    str | None, text_option("--columns", "LIST", "The columns to read: study,y,se or A:C.")
]
Pooled = Annotated[
    str | None, text_option("--pooled", "ROWS", "The rows that pool others: 4,8 or none.")
]


def reading(
    sheet: str | None,
    header: str | None,
    sep: str | None,
    encoding: str | None,
    decimal: str | None,
    missing: list[str] | None,
    columns: str | None,
    pooled: str | None,
) -> dict[str, Any]:
    """The keywords for `read_studies`: only those that were given."""
    options = {
        "sheet": sheet,
        "header": _row_numbers(header, "--header"),
        "sep": sep,
        "encoding": encoding,
        "decimal": decimal,
        "missing": _missing_codes(missing),
        "columns": columns,
        "pooled": _row_numbers(pooled, "--pooled"),
    }
    return {name: value for name, value in options.items() if value is not None}


def _row_numbers(text: str | None, flag: str) -> list[int] | None:
    if text is None:
        return None
    if text.strip().lower() == "none":
        return []
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise MetapriorError(f"Write {flag} as 3, as 3,4 or as none, not {text!r}.") from None


def _missing_codes(options: list[str] | None) -> dict[str | None, list[str]] | None:
    codes: dict[str | None, list[str]] = {}
    for option in options or []:
        column, _, code = option.rpartition("=")
        codes.setdefault(column.strip() or None, []).append(code)
    return codes or None


def grouped(options: list[str] | None, flag: str) -> dict[str, list[str]]:
    """Repeated NAME=VALUE options, with all the values given for each name."""
    groups: dict[str, list[str]] = {}
    spelt: dict[str, str] = {}
    for option in options or []:
        name, equals, value = (part.strip() for part in option.partition("="))
        if not name or not equals:
            raise MetapriorError(f"Write {flag} as NAME=VALUE, not {option!r}.")
        groups.setdefault(spelt.setdefault(name.casefold(), name), []).append(value)
    return groups


def assigned(options: list[str] | None, flag: str) -> dict[str, str]:
    """Repeated NAME=VALUE options in which a name may have only one value."""
    groups = grouped(options, flag)
    for name, values in groups.items():
        if len(set(values)) > 1:
            raise MetapriorError(f"{flag} gives {name} more than one value. Keep one.")
    return {name: values[0] for name, values in groups.items()}


def say(text: str, *, err: bool = False) -> None:
    """Print with no markup, and with control characters shown instead of obeyed."""
    shown = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
    typer.echo(shown, err=err)


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, indent=2, allow_nan=False))
