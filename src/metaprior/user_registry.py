"""The Registry that users call. It lies above fishbase/, whose rules it holds their rows to."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from metaprior.common import files
from metaprior.common.errors import MetapriorError, listed
from metaprior.fishbase.placement import require_placeable
from metaprior.registry import edits
from metaprior.registry.catalogue import Catalogue
from metaprior.registry.contents import Contents, Metadata, differences, table_of
from metaprior.registry.draft import Change
from metaprior.registry.intake import Source, offer_of
from metaprior.registry.package import write_package
from metaprior.tables.labels import values_of
from metaprior.tables.options import ReadOptions
from metaprior.tables.select import NOT, Where

if TYPE_CHECKING:
    from metaprior.model import Model


class Registry(Catalogue):
    """Your collections of studies, and those that come with metaprior.

    Args:
        path: The registry's one file: by default `METAPRIOR_REGISTRY`, or else a file in your
            data folder. The first change creates it.

    Examples:
        >>> registry = mp.Registry("studies.sqlite")
        >>> cod = pd.DataFrame({"id": ["a", "b", "c"], "lm": [40.5, 44, 52], "se": [1.0, 2, 2]})
        >>> registry.add("cod", cod, "First surveys", units="cm", formula="est(lm, se) ~ 1").added
        ('a', 'b', 'c')
    """

    def __repr__(self) -> str:
        return f"Registry({str(self.path)!r})"

    def collections(self) -> pd.DataFrame:
        """A row a collection: its name, size, revision and description.

        Examples:
            >>> registry.collections().set_index("name").loc["cod", "units"]
            'cm'
        """
        heads = {name: self.head(name) for name in self.names()}
        return pd.DataFrame(
            {"name": name, "studies": head.size, "revision": head.number, **vars(head.metadata)}
            for name, head in heads.items()
        )

    def studies(
        self,
        name: str,
        where: Where | None = None,
        revision: int | None = None,
        *,
        exclude: object = None,
    ) -> pd.DataFrame:
        """The studies, as in `where={"sea": "Baltic"}`, less those whose ids are in `exclude`.

        Examples:
            >>> registry.studies("cod", exclude="b")["lm"].tolist()
            [40.5, 52.0]
        """
        return self.contents(name, revision).table(_without(where, exclude))

    def model(
        self,
        name: str,
        where: Where | None = None,
        *,
        formula: str | None = None,
        revision: int | None = None,
        exclude: object = None,
        **model_options: Any,
    ) -> "Model":
        """A `Model` of these studies, by default with the collection's own formula.

        `covariance=` is labelled by the studies' ids, or else is in the order of the whole
        collection or of the selection.

        Examples:
            >>> round(registry.model("cod").fit().predict_prior().median())
            45
        """
        from metaprior.model import Model
        from metaprior.registry.selected_covariance import selected_covariance

        contents = self.contents(name, revision)
        formula = formula or contents.metadata.formula
        if not formula:
            raise MetapriorError(
                f"{contents.name} has no default formula. Give one, such as 'est(y, se) ~ 1', with "
                "--formula or formula=; update can store it."
            )
        where = _without(where, exclude)
        if (given := model_options.get("covariance")) is not None:
            model_options["covariance"] = selected_covariance(given, table_of(contents), where)
        return Model(formula, contents.table(where), **model_options)

    def add(
        self,
        name: str,
        table: Source,
        message: str | None = None,
        *,
        author: str | None = None,
        dry_run: bool = False,
        **options: Any,
    ) -> Change:
        """Add the studies in a table, a file or a data package, making the collection if need be.

        Rows that are already there change nothing. The description's keywords are `quantity`,
        `units`, `formula`, `citation`, `licence`, `title`, `description`, `column` and `version`.
        A file also takes the options of `read_studies`: `sheet`, `header`, `sep`, `encoding`,
        `decimal`, `missing`, `columns` and `pooled`.

        Examples:
            >>> print(registry.add("cod", [{"id": "d", "lm": 47, "se": 3}]))
            cod is now at revision 2: 1 added.
        """
        reading, given = _reading_and_description(options)
        edit = partial(edits.adding, offer=offer_of(table, **reading), given=given)
        return self._write({name: edit}, "add", message, author, dry_run, require_placeable)[0]

    def update(
        self,
        name: str,
        table: Source | None = None,
        message: str | None = None,
        *,
        author: str | None = None,
        dry_run: bool = False,
        **options: Any,
    ) -> Change:
        """Correct studies by id, or restore retracted ones, or change the description.

        Columns that the table leaves out keep their values. The keywords are those of `add`.

        Examples:
            >>> registry.update("cod", [{"id": "b", "lm": 44.5}]).changed
            ('b',)
        """
        self.head(name)
        reading, given = _reading_and_description(options)
        if table is None and reading:
            raise MetapriorError(f"There is no file for {listed(list(reading))} to read.")
        offer = None if table is None else offer_of(table, **reading)
        edit = partial(edits.updating, offer=offer, given=given)
        return self._write({name: edit}, "update", message, author, dry_run, require_placeable)[0]

    def retract(
        self,
        name: str,
        ids: object,
        message: str | None = None,
        *,
        author: str | None = None,
        dry_run: bool = False,
    ) -> Change:
        """Withdraw one study or several, by id. Earlier revisions keep them.

        Examples:
            >>> registry.retract("cod", "c", "Another stock").retracted
            ('c',)
        """
        self.head(name)
        edit = partial(edits.retracting, ids=values_of(ids))
        return self._write({name: edit}, "retract", message, author, dry_run)[0]

    def diff(self, name: str, old: int | None = None, new: int | None = None) -> pd.DataFrame:
        """What changed from revision `old` to `new`; by default, in the latest revision.

        Examples:
            >>> registry.diff("cod", 0, 1).query("change == 'added'")["id"].tolist()
            ['a', 'b', 'c']
        """
        after = self.contents(name, new)
        old = after.revision - 1 if old is None else old
        nothing = Contents(after.name, 0, Metadata(), {}, [])
        return differences(nothing if old == 0 else self.contents(name, old), after)

    def export(
        self,
        name: str,
        folder: files.FilePath,
        revision: int | None = None,
        *,
        dry_run: bool = False,
    ) -> Path:
        """Write a Frictionless data package, which `add` takes back whole.

        It replaces an earlier export of the collection, unless that has been edited since.

        Examples:
            >>> sorted(file.name for file in registry.export("cod", "shared").iterdir())
            ['datapackage.json', 'studies.csv']
        """
        folder = files.expanded(folder)
        write_package(
            self.contents(name, revision), folder, partial(self.candidates, name), dry_run
        )
        return folder


def _without(where: Where | None, ids: object) -> Where | None:
    if ids is None:
        return where
    key, where = f"id{NOT}", where or {}
    return {**where, key: [*values_of(where.get(key, [])), *values_of(ids)]}


def _reading_and_description(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    given = {key: value for key, value in options.items() if value is not None}
    reading = {key: given.pop(key) for key in ReadOptions.__annotations__ if key in given}
    return reading, {"licence" if key == "license" else key: text for key, text in given.items()}
