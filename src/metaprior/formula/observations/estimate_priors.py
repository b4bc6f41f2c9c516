"""Default priors for the SDs of a model of estimates. docs/tau.md has each rule's evidence."""

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula.data_scale import UNITLESS_SCALE, USUAL_NU, DataScale
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.observations.interface import Place
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import HALF_CAUCHY, HALF_STUDENT_T, LOG_FLAT, NORMAL
from metaprior.priors.distributions.links import IDENTITY, LOG, Link

UNSEEN_SPREAD = 0.05
"""A spread below this share of the errors is a tie, but for rounding."""
DOUBT_UNSEEN, DOUBT_SEEN = 1.0, 1.5
"""SDs of log(tau) around the usual. A spread that the studies show must be free to overrule it."""
ODD_ERROR = 10.0
"""An error counts less for `sigma` once it is this many times the median one."""
LEAST_DOUBT = 0.5
"""The SD of log(sigma) where the reported errors all agree: the missing ones may still differ."""
WIDE_WITHIN, WIDE_WITHIN_UNITLESS = 2.5, 2 * UNITLESS_SCALE
"""Individuals differ more than studies do: in spreads between studies, and on a log scale."""


def with_errors(link: Link, seen: DataScale, place: Place) -> Hyperprior:
    scale = seen.total(link) / place.unit
    if seen.sd <= UNSEEN_SPREAD * seen.error:
        return Hyperprior.default("scaled by the error, as no spread is seen", HALF_CAUCHY, scale)
    reason = "scaled by the studies' spread and errors"
    return Hyperprior.default(reason, HALF_STUDENT_T, USUAL_NU, scale)


def without_errors(link: Link, spread: float, place: Place, *, exact: bool) -> Hyperprior:
    """`exact`: the values are taken as true, with neither rounding nor a modelled error."""
    if link is not IDENTITY:
        doubt = DOUBT_UNSEEN if spread == 0 or place.groups == 1 else DOUBT_SEEN
        prior = Distribution.of(NORMAL, np.log(UNITLESS_SCALE / place.unit), doubt, scale=LOG)
        return Hyperprior(prior, reason=f"around the usual on the {link.name} scale")
    if spread == 0 or place.spare_rows <= 0:
        cause = "no two values differ" if spread == 0 else "the moderators can fit every value"
        raise MetapriorError(
            f"Nothing here says how much studies differ: {cause}, and none has an error. Give an "
            "error, as in est(y, se); or a prior in the data's units for each SD, as in "
            "priors={'tau': 'HalfNormal(2)'}; or, for a positive quantity, model log(y)."
        )
    if place.only_sd and exact:
        return Hyperprior.default("1/tau, which gives Student's t intervals", LOG_FLAT)
    # A few values often lie close by chance, so a scale taken from them needs a heavy tail.
    return Hyperprior.default("scaled by the studies' spread", HALF_CAUCHY, 2 * spread / place.unit)


def like_reported(unit_sds: Floats) -> Hyperprior:
    """For `sigma`, where other studies gave errors."""
    logs = np.log(unit_sds)
    # An error that dwarfs the others is a study that says nothing, not a typical one.
    weights = np.minimum(np.exp(2 * (np.median(logs) - logs)) * ODD_ERROR**2, 1) ** 2
    centre = np.average(logs, weights=weights)
    doubt = np.sqrt(np.average((logs - centre) ** 2, weights=weights) + LEAST_DOUBT**2)
    prior = Distribution.of(NORMAL, centre, doubt, scale=LOG)
    return Hyperprior(prior, reason="like the errors that other studies reported")


def within_studies(link: Link, spread: float) -> Hyperprior:
    """For `sigma`, where the studies gave only their sizes."""
    scale = WIDE_WITHIN * spread if link is IDENTITY else WIDE_WITHIN_UNITLESS
    if scale == 0:
        raise MetapriorError(
            "Nothing here gives the SD within a study. Pass it in the data's units, as in "
            "priors={'sigma': 'HalfNormal(5)'}, or write est(y, sd=s, n=n)."
        )
    reason = "wide beside the spread between studies"
    return Hyperprior.default(reason, HALF_STUDENT_T, USUAL_NU, scale)
