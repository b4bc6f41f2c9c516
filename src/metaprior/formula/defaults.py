"""The default priors that do not depend on the left side. docs/tau.md has each rule's evidence."""

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.data_scale import STUDENT_NU, USUAL_NU, DataScale
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.observations.interface import Observations, Place
from metaprior.priors.distributions.families import FLAT, HALF_STUDENT_T

MOST_DISCOUNTED = 3
"""More wild studies than this are no slips, and may widen the spread."""


def flat() -> Hyperprior:
    return Hyperprior.default("flat, so the studies alone set it", FLAT)


def between_studies(response: Observations, seen: DataScale, place: Place) -> Hyperprior:
    """The prior for `tau`, or for a group's SD."""
    if not seen.wild:
        return response.sd_prior(seen, place)
    # Each wild study multiplies the likelihood by tau^4. A lighter tail takes that back, and a
    # smaller scale most of the shift, unless a group's effect can take the study instead.
    wild = 0 if place.groups else min(seen.wild, MOST_DISCOUNTED)
    scale = seen.total(response.link) / place.unit
    if place.only_sd:
        scale /= 1 + wild
    reason = "scaled by the studies that are not wild"
    return Hyperprior.default(reason, HALF_STUDENT_T, USUAL_NU + STUDENT_NU * wild, scale)


def unit_of(x: Floats) -> float:
    """A sizeable change in a moderator: its two values' distance, or else its SD."""
    two_values = np.isin(x, (x.min(), x.max())).all()
    return float(np.ptp(x) if two_values else x.std()) or float(np.abs(x).max()) or 1.0
