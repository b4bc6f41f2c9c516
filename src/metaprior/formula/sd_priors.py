"""Each SD's prior: the user's, or else the default. docs/tau.md has each default's evidence."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from metaprior.formula.data_scale import STUDENT_NU, USUAL_NU, DataScale
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.groups import Group
from metaprior.formula.hyperpriors import Hyperprior, sd_prior
from metaprior.formula.observations.interface import Observations, Place
from metaprior.formula.standardised import unit_of
from metaprior.priors.distributions.families import HALF_STUDENT_T

MOST_DISCOUNTED = 3
"""More wild studies than this are no slips, and may widen the spread."""


def all_sds(
    response: Observations,
    design: DesignMatrix,
    groups: Sequence[Group],
    given: Mapping[str, object],
    centred: Collection[str],
    seen: DataScale,
    spare_rows: int,
) -> dict[str, Hyperprior]:
    """In the specification's order. The `centred` SDs hold at their moderators' means."""
    # 1/tau is proper only where the rows leave a residual.
    only_sd = not groups and len(design.matrix) > len(design.columns)
    places = {}
    for group in groups:
        unit = unit_of(group.loading) if group.slope else 1.0
        places[group.key] = Place(unit, group.count, only_sd, spare_rows)
    places["tau"] = Place(1.0, None, only_sd, spare_rows)
    sds = {}
    for name, place in places.items():
        key = f"centred {name}" if name in centred else name
        prior = sd_prior(key, given[key]) if key in given else _default(response, seen, place)
        sds[name] = replace(prior, key=key) if name in centred else prior
    if "sigma" in given and response.modelled.any():
        sds["sigma"] = sd_prior("sigma", given["sigma"])
    elif response.modelled.any():
        sds["sigma"] = response.sigma_prior(seen)
    return sds


def _default(response: Observations, seen: DataScale, place: Place) -> Hyperprior:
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
