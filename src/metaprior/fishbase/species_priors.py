"""The prior for a species, for many at once, and the fit behind them."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from metaprior.common.arrays import Integers
from metaprior.common.errors import MetapriorError
from metaprior.fishbase.from_registry import RegistryLike, models_of
from metaprior.model import Fit
from metaprior.priors.prior import Prior
from metaprior.tables.labels import values_of
from metaprior.tables.select import Where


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

    Examples:
        >>> prior = mp.fishbase.prior("Story herring", "lm")
        >>> prior.quantity, round(prior.median())
        ('length at maturity (total length) of Fictus marinus', 18)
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
    """`prior` for many species at once, under the names as they were given.

    Examples:
        >>> list(mp.fishbase.priors(["Story herring", "Solus unicus"], "lm"))
        ['Story herring', 'Solus unicus']
    """
    models, given = models_of(registry, trait, where, revision), _names(names)
    return dict(zip(given, models.priors(models.names.positions(given)), strict=True))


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

    Examples:
        >>> mp.fishbase.table(["Story herring", "Solus unicus"], "lm")["own_rows"].tolist()
        [6, 0]
    """
    models = models_of(registry, trait, where, revision)
    positions: Integers
    if names is None:
        given, positions = models.taxa["species"].tolist(), np.arange(len(models.taxa))
    elif given := _names(names):
        positions = models.names.positions(given)
    else:
        raise MetapriorError("Give at least one name, or None for every species.")
    return models.table(positions).set_axis(pd.Index(given, name="name"))


def fit(
    species: str,
    trait: str,
    registry: RegistryLike = None,
    *,
    where: Where | None = None,
    revision: int | None = None,
) -> Fit:
    """The ordinary `Fit` behind `prior`. `fit.model.data` has its rows, for a model of your own.

    Examples:
        >>> mp.fishbase.fit("Story herring", "lm").model.spec.formula.text
        'log(lm) ~ log(lmax) + log(size) + (1|order/family/genus/species/source)'
    """
    models = models_of(registry, trait, where, revision)
    serving, _ = next(models.serving(models.taxa.take(models.names.positions([_one(species)]))))
    return serving.fit


def _one(species: object) -> str:
    if not isinstance(species, str):
        raise MetapriorError("Give one species by name. For several, use mp.fishbase.priors.")
    return species


def _names(names: Iterable[str]) -> list[str]:
    if isinstance(names, pd.DataFrame):
        raise MetapriorError("Give the column of names, such as table['species'], not the table.")
    return names.tolist() if isinstance(names, pd.Series) else values_of(names)
