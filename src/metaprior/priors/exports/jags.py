"""JAGS, which takes precisions where others take SDs."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np

from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.families import INVERSE_GAMMA
from metaprior.priors.distributions.mixture import Mixture
from metaprior.priors.exports.writing import for_export, heading, number, r_vector

# Each family's distribution in JAGS, and its arguments from ours.
DISTRIBUTIONS: Mapping[str, tuple[str, Callable[..., tuple]]] = MappingProxyType(
    {
        "Normal": ("dnorm({}, {})", lambda mu, sigma: (mu, sigma**-2)),
        "LogNormal": ("dlnorm({}, {})", lambda mu, sigma: (mu, sigma**-2)),
        "StudentT": ("dt({}, {}, {})", lambda nu, mu, sigma: (mu, sigma**-2, nu)),
        "Cauchy": ("dt({}, {}, 1)", lambda alpha, beta: (alpha, beta**-2)),
        "Beta": ("dbeta({}, {})", lambda *same: same),
        "Gamma": ("dgamma({}, {})", lambda *same: same),
        "InverseGamma": ("dgamma({}, {})", lambda *same: same),
        "Exponential": ("dexp({})", lambda *same: same),
        "Uniform": ("dunif({}, {})", lambda *same: same),
        "HalfNormal": ("dnorm(0, {}) T(0,)", lambda sigma: (sigma**-2,)),
        "HalfStudentT": ("dt(0, {}, {}) T(0,)", lambda nu, sigma: (sigma**-2, nu)),
        "HalfCauchy": ("dt(0, {}, 1) T(0,)", lambda beta: (beta**-2,)),
    }
)
INVERSES = MappingProxyType(
    {"log": "exp({})", "logit": "ilogit({})", "probit": "phi({})", "cloglog": "icloglog({})"}
)


def jags(prior: BasePrior, name: str | None) -> list[str]:
    name = name or "theta"
    short, loss = for_export(prior)
    if len(short.parts) == 1:
        lines = _statements(short.parts[0], name, name)
    else:
        lines = _choice(name, np.array([part.weight for part in short.parts]))
        for place, part in enumerate(short.parts, 1):
            lines += _statements(part, f"{name}_part[{place}]", f"{name}_{place}")
        lines.append(f"{name} <- {name}_part[{name}_pick]")
    remark = f"{name} is in natural units. Add the likelihood inside this block."
    return [*heading("#", prior, loss, remark), "model {", *(f"  {x}" for x in lines), "}"]


def _statements(part: Mixture, node: str, prefix: str) -> list[str]:
    direct = part.name in DISTRIBUTIONS
    template, convert = DISTRIBUTIONS[part.name if direct else part.family.name]
    columns = convert(*part.parameters)
    lines, arguments = [], [number(column[0]) for column in columns]
    if len(part.weights) > 1:
        lines = _choice(prefix, part.weights / part.weight)
        vectors = [f"{prefix}_{letter}" for letter in "abc"[: len(columns)]]
        lines += [f"{v} <- {r_vector(*c)}" for v, c in zip(vectors, columns, strict=True)]
        arguments = [f"{vector}[{prefix}_pick]" for vector in vectors]
    call = template.format(*arguments)
    if direct and part.family is not INVERSE_GAMMA:
        return [*lines, f"{node} ~ {call}"]
    inverse = "1 / {}" if part.family is INVERSE_GAMMA else INVERSES[part.scale.name]
    return [*lines, f"{prefix}_raw ~ {call}", f"{node} <- {inverse.format(f'{prefix}_raw')}"]


def _choice(prefix: str, weights: np.ndarray) -> list[str]:
    return [f"{prefix}_weights <- {r_vector(*weights)}", f"{prefix}_pick ~ dcat({prefix}_weights)"]
