"""The flags that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from metaprior.common.errors import MetapriorError


def flag(metavar: str, help: str, *names: str) -> Any:
    """Without `names`, the flag is called after its parameter."""
    return typer.Option(*names, metavar=metavar, help=help)


Text = str | None
Texts = list[str] | None
Name = Annotated[str, typer.Argument(help="The collection.")]
_REGISTRY = "The registry file. By default METAPRIOR_REGISTRY, or else one in your data folder."
RegistryPath = Annotated[Path | None, flag("PATH", _REGISTRY)]
_WHERE = "Keep the rows with this value; COL!=VALUE leaves them out. Repeat for more."
WhereFlag = Annotated[Texts, flag("COL=VALUE", _WHERE)]
Revision = Annotated[int | None, typer.Option(help="An earlier revision of the collection.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the result, and write nothing.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command each field of its dataclass parameters as a flag. Typer has no such groups."""
    groups: dict[str, type] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        if is_dataclass(parameter.annotation) and isinstance(parameter.annotation, type):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @wraps(command)
    def run(**given: object) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    run.__signature__ = signature  # type: ignore[attr-defined]
    return run


@dataclass(frozen=True)
class FileFlags:
    """How to read a file."""

    sheet: Annotated[Text, flag("NAME", "The sheet or R object, if there are several.")] = None
    header: Annotated[Text, flag("ROWS", "The rows of column names: 3, or 3,4, or none.")] = None
    sep: Annotated[Text, flag("CHAR", "What separates cells: a character, tab or space.")] = None
    encoding: Annotated[Text, flag("NAME", "The file's encoding, such as cp1250.")] = None
    decimal: Annotated[Text, flag("MARK", "The decimal mark: . or ,")] = None
    missing: Annotated[
        Texts, flag("CODE", "A code for a blank: -999, or age=99. Repeat for more.")
    ] = None
    columns: Annotated[Text, flag("LIST", "The columns to read: study,y,se or A:C.")] = None
    pooled: Annotated[Text, flag("ROWS", "The rows that pool others: 4,8 or none.")] = None

    def keywords(self) -> dict[str, Any]:
        """Those for `read_studies`: only the ones that were given."""
        options = vars(self) | {
            "header": _row_numbers(self.header, "--header"),
            "missing": _missing_codes(self.missing),
            "pooled": _row_numbers(self.pooled, "--pooled"),
        }
        return {name: value for name, value in options.items() if value is not None}


@dataclass(frozen=True)
class CorrelationFlags:
    """The files that say how studies are correlated."""

    tree: Annotated[
        Path | None, flag("FILE", "For phylo(species): Newick, NEXUS or a table of correlations.")
    ] = None
    covariance: Annotated[
        Path | None, flag("FILE", "A square table of the sampling errors' covariances.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Those for `Model`."""
        from metaprior.cli.matrix_files import square_table, tree_in

        return {
            "tree": tree_in(self.tree) if self.tree else None,
            "covariance": square_table(self.covariance) if self.covariance else None,
        }


def _row_numbers(text: str | None, spelling: str) -> list[int] | None:
    if text is None:
        return None
    if text.strip().lower() == "none":
        return []
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise MetapriorError(f"Write {spelling} as 3, as 3,4 or as none, not {text!r}.") from None


def _missing_codes(options: list[str] | None) -> dict[str | None, list[str]] | None:
    codes: dict[str | None, list[str]] = {}
    for option in options or []:
        column, _, code = option.rpartition("=")
        codes.setdefault(column.strip() or None, []).append(code)
    return codes or None


def grouped(options: list[str] | None, spelling: str) -> dict[str, list[str]]:
    """Repeated NAME=VALUE options, with all the values given for each name."""
    groups: dict[str, list[str]] = {}
    spelt: dict[str, str] = {}
    for option in options or []:
        name, equals, value = (part.strip() for part in option.partition("="))
        if not name or not equals:
            raise MetapriorError(f"Write {spelling} as NAME=VALUE, not {option!r}.")
        groups.setdefault(spelt.setdefault(name.casefold(), name), []).append(value)
    return groups


def assigned(options: list[str] | None, spelling: str) -> dict[str, str]:
    """Repeated NAME=VALUE options in which a name may have only one value."""
    groups = grouped(options, spelling)
    for name, values in groups.items():
        if len(set(values)) > 1:
            raise MetapriorError(f"{spelling} gives {name} more than one value. Keep one.")
    return {name: values[0] for name, values in groups.items()}
