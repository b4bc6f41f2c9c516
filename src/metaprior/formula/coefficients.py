"""Each coefficient's prior: the user's, as written or standardised, or else the default."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, counted, listed
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.groups import Group
from metaprior.formula.hyperpriors import Hyperprior, coefficient_priors
from metaprior.formula.observations.interface import Observations
from metaprior.formula.prior_scale import level_for
from metaprior.formula.standardised import combinations, rank, standardised
from metaprior.priors.distributions.families import FLAT
from metaprior.priors.distributions.links import Link
from metaprior.priors.migration import CENTRED_INTERCEPT

FLAT_DEFAULT = Hyperprior.default("flat, so the studies alone set it", FLAT)
MOST_KEYS = 50
"""Listed in a message: enough for any model that is written by hand."""
LEAST_PART = 1e-6
"""A column with a smaller part in a collinearity has it only by rounding."""


def stated_coefficients(
    design: DesignMatrix, given: Mapping[str, object], response: Observations
) -> dict[int, Hyperprior]:
    """The user's priors for terms, and for single columns, which take precedence."""

    def read(key: str, term: str, count: int) -> list[Hyperprior]:
        level = level_for(term, design.terms, design.matrix, response.y - design.offset)
        return coefficient_priors(key, given[key], count, response.link, level)

    priors: dict[int, Hyperprior] = {}
    for term in (term for term in dict.fromkeys(design.terms) if term in given):
        columns = [j for j, owner in enumerate(design.terms) if owner == term]
        priors |= dict(zip(columns, read(term, term, len(columns)), strict=True))
    for column, name in enumerate(design.columns):
        if name in given and name != design.terms[column]:
            priors[column] = read(name, design.terms[column], 1)[0]
    _require_distinct(design, unbounded(design, priors))
    return priors


def unbounded(design: DesignMatrix, written: Mapping[int, Hyperprior]) -> np.ndarray:
    """The columns whose coefficients the studies alone must set."""
    return np.array([j not in written or written[j].flat for j in range(len(design.columns))], bool)


def all_coefficients(
    response: Observations,
    design: DesignMatrix,
    written: Mapping[int, Hyperprior],
    given: Mapping[str, object],
    groups: Sequence[Group],
    sds: Mapping[str, Hyperprior],
) -> tuple[tuple[Hyperprior, ...], Floats]:
    """A prior for each column, and the matrix whose row j is what prior j is about."""
    size, priors = len(design.columns), dict(written)
    others = [key for key in given if key not in (*design.terms, *design.columns)]
    stated = [key for key in others if key == CENTRED_INTERCEPT or key.startswith("standardised ")]
    if not stated and response.normal:
        # A flat prior is the same in any coordinates.
        return tuple(priors.get(j, FLAT_DEFAULT) for j in range(size)), np.eye(size)

    unset = np.array([j not in written for j in range(size)], dtype=bool)
    about = combinations(design.matrix, unset)
    keys = {
        j: CENTRED_INTERCEPT if j == about.level else f"standardised {design.columns[j]}"
        for j in np.flatnonzero(unset).tolist()
    }
    _require_among(stated, list(keys.values()))
    usual = dict.fromkeys(keys, FLAT_DEFAULT)
    if not response.normal:
        levels = [(group, sds[group.key]) for group in groups]
        usual = response.coefficient_priors(design, about, unset, sds["tau"], levels)
    for j, key in keys.items():
        prior = _combination_prior(key, given[key], response.link) if key in stated else usual[j]
        priors[j] = prior if design.columns == ("Intercept",) else replace(prior, key=key)
    return tuple(priors[j] for j in range(size)), about.rows


def _require_distinct(design: DesignMatrix, which: np.ndarray) -> None:
    """The coefficients in `which` have no prior of the user's, so the studies must set them."""
    names = np.array(design.columns)[which]
    matrix = standardised(design.matrix[:, which])[0]
    if rank(matrix) == len(names):
        return
    if len(names) > len(matrix):
        raise MetapriorError(
            f"{counted(len(matrix), 'study', 'studies')} cannot tell {len(names)} coefficients "
            f"apart ({listed(names.tolist())}). Drop moderators, or give them priors."
        )
    direction = np.abs(np.linalg.svd(matrix, full_matrices=False).Vh[-1])
    tangled = names[direction > LEAST_PART].tolist()
    cause = "is the same in every study" if len(tangled) == 1 else "are collinear"
    raise MetapriorError(
        f"{listed([repr(name) for name in tangled])} {cause}, so the effects cannot be told apart. "
        "Take one term out of the formula, or give it a prior."
    )


def _require_among(stated: list[str], keys: list[str]) -> None:
    if strays := [key for key in stated if key not in keys]:
        left = f"Those that are left are {listed(keys, MOST_KEYS)}." if keys else "Take it out."
        raise MetapriorError(
            f"{strays[0]!r} has no place beside this model's terms and its other priors. {left}"
        )


def _combination_prior(key: str, value: object, link: Link) -> Hyperprior:
    (prior,) = coefficient_priors("Intercept" if key == CENTRED_INTERCEPT else key, value, 1, link)
    if prior.distribution is None:
        raise MetapriorError(f"Give {key!r} a distribution as text, such as 'Normal(0, 2)'.")
    return prior
