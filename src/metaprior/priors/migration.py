"""A saved prior of an earlier format, as the present one would have written it.

The distribution never changes. What changes is the record of how it was made, so that the record
still leads to that distribution.
"""

import re
from dataclasses import replace

from metaprior.priors.base import BasePrior
from metaprior.priors.sources import EXPOSURE, PATIENTS, Sources

CENTRED_INTERCEPT = "centred Intercept"


def from_format_2[P: BasePrior](prior: P) -> P:
    """Format 2 left the unit of observation to be read from the formula's left side."""
    call = re.match(r"[\s(]*(p|prop|proportion|rate)\s*\(", prior.sources.formula or "")
    if call is None:
        return prior
    return prior.replace(observation_unit=EXPOSURE if call[1] == "rate" else PATIENTS)


def from_format_1[P: BasePrior](prior: P) -> P:
    prior = from_format_2(prior)
    sources = _with_centred_intercept(prior.sources) if prior.observation_unit else prior.sources
    sources = replace(sources, steps=_with_delta_method(prior), first_format=1)
    # Format 1 did not say who chose the link. A model did, and so did a user who overruled it.
    given = sources.formula is not None or prior.link != BasePrior(prior.distribution).link
    return prior.replace(sources=sources, link_given=given)


def _with_centred_intercept(sources: Sources) -> Sources:
    """For counts, the default prior called `Intercept` applied at the moderators' means."""
    slopes = [key for key, _ in sources.priors if key != "Intercept" and not _is_sd(key, sources)]
    if not (slopes and "Intercept" in sources.default_priors):
        return sources
    names = {"Intercept": CENTRED_INTERCEPT}
    return replace(
        sources,
        priors=tuple((names.get(key, key), text) for key, text in sources.priors),
        default_priors=tuple(names.get(key, key) for key in sources.default_priors),
    )


def _is_sd(key: str, sources: Sources) -> bool:
    """A moderator may be called `tau_x` too, but then the formula has that name."""
    term = key.partition("[")[0].partition(":")[0]
    return key == "tau" or (key.startswith("tau_") and term not in (sources.formula or ""))


def _with_delta_method(prior: BasePrior) -> tuple[str, ...]:
    """An `se` went to the link scale: at the estimate in `update`, at the median in `predictive`.

    Only a replay knows the link and the median at each step, so the step keeps its `se`.
    """
    steps = prior.sources.steps
    # Only an approximation changes the link.
    if prior.link == "identity" and not any(step.startswith("approximate(") for step in steps):
        return steps
    return tuple(
        f"{step.removesuffix(')')}, delta_method=True)" if _has_se(step) else step for step in steps
    )


def _has_se(step: str) -> bool:
    return step.startswith(("update(", "predictive(")) and "se=" in step
