"""The joint model's priors: their defaults, and the ranges to which they are cut."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from types import MappingProxyType

import numpy as np

from metaprior.common.errors import MetapriorError
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.distributions.pieces import piece, pieces_of
from metaprior.priors.distributions.text import described
from metaprior.priors.prior import Prior, as_prior
from metaprior.tables.labels import folded

type Written = Prior | str
type Several = Written | Iterable[Written] | Mapping[str, Written]

DEFAULTS = MappingProxyType({"p10": "Beta(1, 20)", "phi": "Gamma(0.25, 0.25)"})
EDNAJOINT_ALPHA = "Normal(0, 10)"
VAGUE_SD = 10.0
"""Of the means of log(mu) and of beta, about the log of the survey's catch rate: eDNAjoint's SD."""
BETA_SPREAD = 2.5
"""The prior SD of the change in beta for one SD of a covariate, as usual for a logit's slopes."""
SITE_SD = "Gamma(3, 1.5)"
"""The SD of log(mu) between sites: 0.4 to 4.8, from much alike to spread over orders of size."""
USUAL = MappingProxyType(
    {
        "p10": ("Beta(1, 10)", "Beta(1, 20)", "Beta(1, 40)"),
        "phi": ("Gamma(0.05, 0.05)", "Gamma(1, 1)"),
    }
)
"""What `sensitivity` tries by default."""
RANGES = MappingProxyType(
    {"p10": (0.0, 1.0), "phi": (0.0, np.inf), "alpha": (-np.inf, np.inf), "mu": (0.0, np.inf)}
)
LEAST_IN_RANGE = 0.49
"""Half is what a normal centred on 0 keeps. Less shows a prior on another scale."""
EXAMPLES = MappingProxyType({**DEFAULTS, "alpha": EDNAJOINT_ALPHA, "mu": "LogNormal(0, 3)"})
# One text gives one object, so that models with the same priors share their compiled code.
_from_text = lru_cache(as_prior)


def chosen_priors(given: Mapping[str, Written | None]) -> dict[str, Prior]:
    """The priors that apply to one value at a time. The defaults of `alpha` and `mu` do not."""
    written = DEFAULTS | {name: prior for name, prior in given.items() if prior is not None}
    if is_flat(written.get("mu")):
        del written["mu"]
        written.setdefault("alpha", EDNAJOINT_ALPHA)
    return {name: prior_for(name, prior) for name, prior in written.items()}


def is_flat(given: Written | None) -> bool:
    return isinstance(given, str) and folded(given).removesuffix("()") in ("flat", "halfflat")


def prior_for(name: str, given: Written) -> Prior:
    if is_flat(given):
        raise MetapriorError(f"Only mu can be flat. Give {name} a prior like {EXAMPLES[name]}.")
    prior = _from_text(given) if isinstance(given, str) else as_prior(given)
    low, high = RANGES[name]
    # These two are not sampled directly, so an end of their prior would be a wall.
    if name in ("alpha", "mu") and bounds(name, prior) != (low, high):
        raise MetapriorError(
            f"The prior for {name} must allow any value from {low:g} to {high:g}, as "
            f"{EXAMPLES[name]} does; {label(prior)} does not."
        )
    if prior.cdf(high) - prior.cdf(low) < LEAST_IN_RANGE:
        raise MetapriorError(
            f"{name} lies between {low:g} and {high:g}, but most of {label(prior)} does not. Give "
            f"the prior in natural units, like {EXAMPLES[name]}: no logarithms or percentages."
        )
    _require_reachable_modes(name, prior)
    return prior


def _require_reachable_modes(name: str, prior: Prior) -> None:
    """A mixture is sampled piece by piece, from one starting point that must lie in each."""
    masks = pieces_of(prior.distribution, IDENTITY)
    if len(masks) == 1:
        return
    if name == "mu":
        raise MetapriorError(
            f"{label(prior)} could give each site's mu several modes, too many to sample. Leave mu "
            f"to its default, or give one distribution, such as {EXAMPLES[name]}."
        )
    for mask in masks:
        ends = np.clip(piece(prior.distribution, mask).support, *RANGES[name])
        if tuple(ends) != bounds(name, prior):
            raise MetapriorError(
                f"The parts of {label(prior)} have different ranges, so NUTS could miss one. Give "
                f"{name} a mixture of distributions like {EXAMPLES[name]}."
            )


def bounds(name: str, prior: Prior) -> tuple[float, float]:
    low, high = np.clip(prior.support(), *RANGES[name])
    return float(low), float(high)


def label(prior: Prior) -> str:
    return described(prior.distribution)


def stated(priors: Mapping[str, Prior], log_catch_rate: float, *, flat_mu: bool) -> list[str]:
    """Each prior of a model, as a line of text."""
    lines = [f"{name} ~ {label(prior)}" for name, prior in priors.items()]
    vague = f"Normal({log_catch_rate:.3g}, {VAGUE_SD:g})"
    if "alpha" not in priors:
        lines.append(
            f"alpha: beta at the average site ~ {vague}; its change for one SD of a covariate ~ "
            f"Normal(0, {BETA_SPREAD:g})"
        )
    if flat_mu:
        lines.append("mu ~ Flat")
    elif "mu" not in priors:
        lines.append(f"log(mu) ~ Normal(m, s) over the sites; m ~ {vague}, s ~ {SITE_SD}")
    return lines


def labelled(given: Several) -> dict[str, Prior]:
    """Priors under a mapping's keys, or else under their own text."""
    if isinstance(given, Mapping):
        return {str(key): as_prior(prior) for key, prior in given.items()}
    several = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    priors: dict[str, Prior] = {}
    for place, prior in enumerate(map(as_prior, several), 1):
        text = label(prior)
        priors[f"{text} ({place})" if text in priors else text] = prior
    return priors


def prior_changes(
    fitted: Mapping[str, Prior], given: Mapping[str, Several | None]
) -> dict[str, dict[str, Prior]]:
    """The priors to try, by parameter and label. All are checked before the first slow refit."""
    chosen = {name: priors for name, priors in given.items() if priors is not None}
    if "phi" in chosen and "phi" not in fitted:
        raise MetapriorError("The Poisson has no phi. Vary p10 alone, or fit another family.")
    chosen = chosen or {name: USUAL[name] for name in USUAL if name in fitted}
    return {
        name: {text: prior_for(name, prior) for text, prior in labelled(priors).items()}
        for name, priors in chosen.items()
    }
