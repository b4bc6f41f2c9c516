"""The functions that users call."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from metaprior.common.arrays import Integers
from metaprior.common.errors import MetapriorError
from metaprior.fishbase.release import RegistryLike, opened
from metaprior.fishbase.stored import atlas_of
from metaprior.fishbase.traits import trait_named
from metaprior.model import Fit
from metaprior.priors.prior import Prior
from metaprior.tables.select import Where, values_of


def prior(
    species: str,
    trait: str,
    registry: RegistryLike = None,
    *,
    where: Where | None = None,
    revision: int | None = None,
) -> Prior:
    """The prior for a new study of one species. Its `notes` say what it rests on.

    Args:
        species: A scientific or common name. A near miss is an error that suggests names.
        trait: `"lm"`, `"tm"`, `"linf"`, `"k"` or `"m"`.
        registry: A `Registry` or its path.
        where: The studies to use, of all species: `{"sex": "female"}`, `{"id!": "maturity-12"}`.
        revision: An earlier revision of the trait's collection.
    """
    return priors([_one(species)], trait, registry, where=where, revision=revision)[species]


def priors(
    names: Iterable[str],
    trait: str,
    registry: RegistryLike = None,
    *,
    where: Where | None = None,
    revision: int | None = None,
) -> dict[str, Prior]:
    """`prior` for many species at once, under the names as they were given."""
    atlas, given = atlas_of(opened(registry), trait_named(trait), where, revision), _listed(names)
    return dict(zip(given, atlas.priors(atlas.names.positions(given)), strict=True))


def table(
    names: Iterable[str] | None,
    trait: str,
    registry: RegistryLike = None,
    *,
    where: Where | None = None,
    revision: int | None = None,
) -> pd.DataFrame:
    """A row for each name, or for every species if `names` is None.

    It has the prior's median and 95% interval. `own_share` is the weight of the species' own
    studies in the prior's centre, and `nearest_relatives` the lowest rank with studies of others.
    """
    atlas = atlas_of(opened(registry), trait_named(trait), where, revision)
    positions: Integers
    if names is None:
        given, positions = atlas.taxa["species"].tolist(), np.arange(len(atlas.taxa))
    elif given := _listed(names):
        positions = atlas.names.positions(given)
    else:
        raise MetapriorError("Give at least one name, or None for every species.")
    return atlas.table(positions).set_axis(pd.Index(given, name="name"))


def fit(
    species: str,
    trait: str,
    registry: RegistryLike = None,
    *,
    where: Where | None = None,
    revision: int | None = None,
) -> Fit:
    """The ordinary `Fit` behind `prior`. `fit.model.data` has its rows, for a model of your own."""
    atlas = atlas_of(opened(registry), trait_named(trait), where, revision)
    pool, _ = next(atlas.pools(atlas.taxa.take(atlas.names.positions([_one(species)]))))
    return pool.fit


def _one(species: object) -> str:
    if not isinstance(species, str):
        raise MetapriorError("Give one species by name. For several, use mp.fishbase.priors.")
    return species


def _listed(names: Iterable[str]) -> list[str]:
    if isinstance(names, pd.DataFrame):
        raise MetapriorError("Give the column of names, such as table['species'], not the table.")
    return names.tolist() if isinstance(names, pd.Series) else values_of(names)
