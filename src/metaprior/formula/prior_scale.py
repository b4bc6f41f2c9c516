"""The scale on which a Prior reaches a coefficient, and the refusals where it has none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.priors.base import require_support
from metaprior.priors.distributions.links import CLOGLOG, IDENTITY, LOG, LOGIT, Link
from metaprior.priors.prior import BambiOrigin, Prior

UNLIKE_SDS = 3.0
"""A moderator's 0 is unlike the studies once it is outside them, this many SDs from their mean."""
PLAUSIBLE = 0.001
"""A value is plausible under a prior that has this much on each side of it."""


def origin_of(value: object) -> BambiOrigin | None:
    origin = getattr(value, "origin", None)
    return origin if isinstance(origin, BambiOrigin) and origin.text == str(value) else None


@dataclass(frozen=True)
class Level:
    """The studies, as seen from a term that sets their level: the intercept, or cell means."""

    value: float
    """A typical value of the linear predictor."""
    unlike: str | None
    """A moderator whose 0, where the term holds, is unlike the studies; with its range."""


def level_for(
    term: str, terms: Sequence[str], matrix: Floats, linear_predictor: Floats | float
) -> Level | None:
    """None for a slope. `terms` has the term of each of the matrix's columns."""
    own = np.array(terms) == term
    if not np.allclose(matrix[:, own].sum(axis=1), 1) or "Intercept" in set(terms) - {term}:
        return None
    value = float(np.median(linear_predictor))
    for name, x in zip(np.array(terms)[~own], matrix.T[~own], strict=True):
        # A slope for one level of a factor is 0 in the rows of the others.
        if ":" in name and len(np.unique(x)) > 2:
            x = x[x != 0]
        if (x.min() > 0 or x.max() < 0) and abs(x.mean()) > UNLIKE_SDS * x.std():
            return Level(value, f"{name} is 0, far from the data's {x.min():g} to {x.max():g}")
    return Level(value, None)


def scale_for(
    key: str,
    prior: Prior,
    link: Link,
    origin: BambiOrigin | None = None,
    level: Level | None = None,
) -> Link:
    """The scale to which a Prior is carried when it is given for the coefficient `key`."""
    if key == "Intercept":
        scale = _intercept_scale(prior, link, origin, level)
    else:
        scale = _slope_scale(key, prior, link, origin, is_slope=level is None)
    # One that was typed, and is far from the data too, can only be meant for the moderators' 0.
    if level and level.unlike and (prior.sources.formula or _plausible(prior, level.value, scale)):
        raise MetapriorError(
            f"The prior for {key} is about a study like these, but {key} is the value where "
            f"{level.unlike}. Centre the moderator in the formula, as in center(x) or I(x - 2010). "
            "A prior that is truly about 0 goes in as text on the model's scale."
        )
    return scale


def _intercept_scale(
    prior: Prior, link: Link, origin: BambiOrigin | None, level: Level | None
) -> Link:
    if origin and not link.holds(prior.support()):
        # It is not for the outcome itself, but perhaps for its odds, its hazard or its log.
        if origin.stated or origin.scale is not IDENTITY:
            return origin.scale
        raise MetapriorError(
            f"The prior for Intercept is in natural units, and has no place on the {link.name} "
            "scale. If it is already on that scale, pass prior.to_bambi('identity')."
        )
    if origin and level and link is IDENTITY:
        # A formula does not show that its column already holds logs. Only the values do.
        on_its_scale = _plausible(prior, level.value, origin.scale)
        if on_its_scale and not _plausible(prior, level.value, IDENTITY):
            return origin.scale
    return require_support(prior.distribution, link.name)


def _slope_scale(
    key: str, prior: Prior, link: Link, origin: BambiOrigin | None, *, is_slope: bool
) -> Link:
    scale = origin.scale if origin else IDENTITY
    if origin and origin.stated:
        return scale
    if scale is not IDENTITY:
        # Under logit and cloglog too, a slope is the log of a ratio: of odds, or of hazards.
        if scale is link or (scale is LOG and link in (LOGIT, CLOGLOG)):
            return scale
        raise MetapriorError(
            f"The prior for {key!r} is on the {scale.name} scale, but the model is on the "
            f"{link.name} scale. Name the one that you mean: prior.to_bambi('{link.name}'), or "
            f"prior.to_bambi('{scale.name}')."
        )
    if (is_slope and _named_a_ratio(prior)) or (link is not IDENTITY and _may_be_a_ratio(prior)):
        raise MetapriorError(
            f"The prior for {key!r} is in natural units, but a slope is a difference on the "
            f"{link.name} scale. For a ratio, pass prior.to_bambi('{_link_of_ratio(prior)}'); to "
            "use it as it stands, pass prior.to_bambi('identity')."
        )
    return IDENTITY


def _named_a_ratio(prior: Prior) -> bool:
    words = re.findall("[a-z]+", (prior.quantity or "").lower())
    return bool({"ratio", "hr", "rr"} & set(words)) and not {"log", "ln"} & set(words)


def _may_be_a_ratio(prior: Prior) -> bool:
    """Any positive prior may be, but for one that peaks at 0: that only gives a slope its sign."""
    signs = all(part.name.startswith("Half") for part in prior.distribution.parts)
    return prior.support()[0] >= 0 and not signs


def _link_of_ratio(prior: Prior) -> str:
    return prior.link if prior.link_given and prior.link != "identity" else "log"


def _plausible(prior: Prior, value: float, on: Link) -> bool:
    return PLAUSIBLE < float(prior.distribution.cdf(value, on)) < 1 - PLAUSIBLE
