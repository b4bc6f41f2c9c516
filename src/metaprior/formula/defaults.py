"""Default priors. docs/tau.md gives each rule with its evidence."""

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula import count_defaults
from metaprior.formula.data_scale import STUDENT_NU, DataScale, spread_of
from metaprior.formula.groups import Group
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.response import Counts, Estimates, Response
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import (
    FLAT,
    HALF_CAUCHY,
    HALF_NORMAL,
    HALF_STUDENT_T,
    LOG_FLAT,
    NORMAL,
    Family,
)
from metaprior.priors.distributions.links import IDENTITY, LOG

UNITLESS_SCALE = 0.25
"""A typical spread between studies on the log scale: a factor of 1.3."""
UNSEEN_SPREAD = 0.05
"""A spread below this share of the errors is a tie, but for rounding."""
MOST_DISCOUNTED = 3
"""More wild studies than this are no slips, and may widen the spread."""
ODD_ERROR = 10.0
"""An error counts less for `sigma` once it is this many times the median one."""


def flat() -> Hyperprior:
    return _default("flat, so the studies alone set it", FLAT)


def between_studies(
    response: Response, seen: DataScale, group: Group | None, *, only_sd: bool, spare_rows: int
) -> Hyperprior:
    """The prior for `tau`, or for a group's SD.

    `only_sd`: the model has no group level, and more rows than coefficients. `spare_rows`: how many
    more rows there are than coefficients with no prior of the user's.
    """
    unit = unit_of(group.loading) if group and group.slope else 1.0
    has_units, spread = response.link is IDENTITY, seen.sd
    scale = max(np.hypot(spread, seen.error), 0 if has_units else UNITLESS_SCALE) / unit
    if seen.wild:
        # Each wild study multiplies the likelihood by tau^4. A lighter tail takes that back, and a
        # smaller scale most of the shift, unless a group's effect can take the study instead.
        wild = 0 if group else min(seen.wild, MOST_DISCOUNTED)
        nu = 3 + STUDENT_NU * wild
        if only_sd:
            scale /= 1 + wild
        return _default("scaled by the studies that are not wild", HALF_STUDENT_T, nu, scale)
    if isinstance(response, Counts):
        return _default("usual for counts", HALF_NORMAL, count_defaults.tau_scale(response) / unit)
    if len(response.unit_sds):
        if spread <= UNSEEN_SPREAD * seen.error:
            return _default("scaled by the error, as no spread is seen", HALF_CAUCHY, scale)
        return _default("scaled by the studies' spread and errors", HALF_STUDENT_T, 3, scale)
    if not has_units:
        # A spread that the studies show must be free to overrule the usual one.
        doubt = 1.0 if spread == 0 or (group and group.count == 1) else 1.5
        prior = Distribution.of(NORMAL, np.log(UNITLESS_SCALE / unit), doubt, scale=LOG)
        return Hyperprior(prior, reason=f"around the usual on the {response.link.name} scale")
    if spread == 0 or spare_rows <= 0:
        cause = "no two values differ" if spread == 0 else "the moderators can fit every value"
        raise MetapriorError(
            f"Nothing here says how much studies differ: {cause}, and none has an error. Give an "
            "error, as in est(y, se); or a prior in the data's units for each SD, as in "
            "priors={'tau': 'HalfNormal(2)'}; or, for a positive quantity, model log(y)."
        )
    if only_sd and response.resolution is None and not response.share.any():
        return _default("1/tau, which gives Student's t intervals", LOG_FLAT)
    # A few values often lie close by chance, so a scale taken from them needs a heavy tail.
    return _default("scaled by the studies' spread", HALF_CAUCHY, 2 * spread / unit)


def missing_error(response: Estimates, seen: DataScale | None = None) -> Hyperprior:
    """The prior for `sigma`, which stands in for the errors that studies did not report."""
    if len(response.unit_sds):
        logs = np.log(response.unit_sds)
        # An error that dwarfs the others is a study that says nothing, not a typical one.
        weights = np.minimum(np.exp(2 * (np.median(logs) - logs)) * ODD_ERROR**2, 1) ** 2
        centre = np.average(logs, weights=weights)
        doubt = np.sqrt(np.average((logs - centre) ** 2, weights=weights) + 0.5**2)
        prior = Distribution.of(NORMAL, centre, doubt, scale=LOG)
        return Hyperprior(prior, reason="like the errors that other studies reported")
    spread = seen.sd if seen else spread_of(response.y)
    scale = 2.5 * spread if response.link is IDENTITY else 2 * UNITLESS_SCALE
    if scale == 0:
        raise MetapriorError(
            "Nothing here gives the SD within a study. Pass it in the data's units, as in "
            "priors={'sigma': 'HalfNormal(5)'}, or write est(y, sd=s, n=n)."
        )
    return _default("wide beside the spread between studies", HALF_STUDENT_T, 3, scale)


def _default(reason: str, family: Family, *parameters: float) -> Hyperprior:
    return Hyperprior(Distribution.of(family, *parameters), reason=reason)


def unit_of(x: Floats) -> float:
    """A sizeable change in a moderator: its two values' distance, or else its SD."""
    two_values = np.isin(x, (x.min(), x.max())).all()
    return float(np.ptp(x) if two_values else x.std()) or float(np.abs(x).max()) or 1.0
