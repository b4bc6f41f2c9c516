"""How heavy the posterior's tails are, from the priors and the number of studies alone.

An SD whose prior falls like s^-(a + 1) has a likelihood that falls like s^-df, where df counts
its groups less the flat coefficients that can stand in for them. Its posterior then has moments
below the order a + df. No finite set of nodes could show that.
"""

from collections.abc import Collection

import numpy as np

from metaprior.common.errors import MetapriorError, counted
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.degeneracy import within
from metaprior.formula.groups import Group
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.response import Counts, Estimates
from metaprior.formula.specification import Specification
from metaprior.formula.standardised import rank, standardised
from metaprior.priors.distributions.distribution import Tails
from metaprior.priors.distributions.families import HALF_NORMAL, LOG_FLAT
from metaprior.priors.distributions.links import IDENTITY


def sd_tails(spec: Specification) -> dict[str, Tails]:
    """For each SD, the tails of a normal deviate with that SD, less the part of `heterogeneity`."""
    flat = np.array([prior.flat for prior in spec.coefficients], dtype=bool)
    x = standardised(spec.design.matrix[:, flat])[0] if flat.any() else spec.design.matrix[:, :0]
    tails, improper = {}, 0.0
    for (key, prior), group in zip(spec.sds.items(), [*spec.groups, None, None], strict=False):
        units, free = _degrees_of_freedom(spec, key, group, x)
        power = _prior_tail(prior)
        # An SD with a flat prior grows along with those below it, at no cost in prior density.
        tails[key] = Tails(power + free + improper, _exponential(prior, units, free))
        improper += min(power, 0)
    return tails


def predictive_tails(spec: Specification, tails: dict[str, Tails], keys: Collection[str]) -> Tails:
    """The tails of a new study's true value, to which the SDs in `keys` add."""
    each = [tails[key] for key in keys]
    if spec.heterogeneity == "student_t" and spec.sds["tau"].fixed != 0:
        each.append(Tails(STUDENT_NU, 0))
    return Tails(min(t.power for t in each), min(t.exponential for t in each))


def coefficient_tails(spec: Specification, tails: dict[str, Tails], column: int) -> Tails:
    if _prior_tail(spec.coefficients[column]) == np.inf:
        return Tails()
    x = standardised(spec.design.matrix[:, [column]])[0]
    between = [group.key for group in spec.groups if not rank(within(x, group))]
    return Tails(min(tails[key].power for key in ["tau", *between]))


def require_proper(spec: Specification, tails: dict[str, Tails]) -> None:
    """Refuse a model whose posterior does not exist."""
    response, tau = spec.response, spec.sds["tau"]
    for key, prior in spec.sds.items():
        scale_free = prior.distribution and prior.distribution.parts[0].family is LOG_FLAT
        exact = isinstance(response, Estimates) and not response.variance.any()
        if tails[key].power <= 0 or (scale_free and not (key == "tau" and exact)):
            raise MetapriorError(
                f"With the prior {prior.text()} for {key} and {counted(spec.rows, 'row')}, the "
                f"posterior is improper. Give {key} a proper prior, such as HalfNormal with a "
                "plausible SD, or leave it to the default."
            )
    if isinstance(response, Estimates) and tau.fixed == 0 and response.alone:
        if response.resolution is None:
            raise MetapriorError(
                "With tau fixed at 0 and no errors, nothing accounts for the differences between "
                "rows. Give errors, as in est(y, se), or let tau vary."
            )
    elif isinstance(response, Counts):
        flat = np.array([prior.flat for prior in spec.coefficients], dtype=bool)
        x = spec.design.matrix[~response.one_sided][:, flat]
        if flat.any() and (not len(x) or rank(standardised(x)[0]) < flat.sum()):
            raise MetapriorError(
                "With a flat prior, counts of zero (or of every trial) leave a coefficient without "
                "a bound. Give it a proper prior, or leave it to the default."
            )


def _degrees_of_freedom(
    spec: Specification, key: str, group: Group | None, flat: np.ndarray
) -> tuple[int, int]:
    """The units that inform an SD, and how many of them the flat coefficients leave free."""
    response = spec.response
    if isinstance(response, Counts):
        informed = ~response.one_sided
    else:
        informed = response.share > 0 if key == "sigma" else np.ones(spec.rows, dtype=bool)
    if group is None:
        units = int(informed.sum())
        return units, units - flat.shape[1] * (key == "tau" or bool(informed.all()))
    units = int(np.count_nonzero(np.bincount(group.codes[informed])))
    return units, units - flat.shape[1] + rank(within(flat, group))


def _prior_tail(prior: Hyperprior) -> float:
    if prior.distribution is None:
        # Nothing is known of a foreign prior, so it counts as the heaviest usual one.
        return np.inf if prior.foreign is None else 1.0
    parts = [part for part in prior.distribution.parts if part.scale in (prior.on, IDENTITY)]
    own = (float(np.min(part.family.tail(*part.parameters))) for part in parts)
    return min([prior.distribution.tails.power, *own])


def _exponential(prior: Hyperprior, units: int, free: int) -> float:
    """E[exp(r z)] needs E[exp(r^2 s^2 / 2)], so only an SD with a normal tail allows any r."""
    if prior.distribution is None:
        return np.inf if prior.foreign is None else 0.0
    if np.isfinite(prior.distribution.support[1]):
        return np.inf
    if any(part.family is not HALF_NORMAL for part in prior.distribution.parts):
        return 0.0
    sigma = max(float(part.parameters[0].max()) for part in prior.distribution.parts)
    # A flat coefficient's uncertainty grows with the SD too.
    limit = 1 / (sigma * np.sqrt(1 + (units - free) / max(units, 1)))
    # At the limit itself the likelihood's decay decides.
    return float(np.nextafter(limit, np.inf) if free > 1 else limit)
