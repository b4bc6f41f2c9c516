"""The choice between the two engines."""

from typing import Literal, NamedTuple

from metaprior.common.errors import ConvergenceError, MetapriorError
from metaprior.formula.specification import Specification
from metaprior.inference import quadrature
from metaprior.inference.posterior import Posterior
from metaprior.priors.distributions.distribution import Tails

type Method = Literal["auto", "quadrature", "nuts"]


class Inference(NamedTuple):
    posterior: Posterior
    method: Literal["quadrature", "nuts"]
    reason: str


def infer(
    spec: Specification,
    tails: dict[str, Tails],
    method: Method = "auto",
    seed: int | None = None,
    *,
    progress: bool = False,
) -> Inference:
    if method not in ("auto", "quadrature", "nuts"):
        raise MetapriorError(f"method is 'auto', 'quadrature' or 'nuts', not {method!r}.")
    engine = "it was asked for" if method == "nuts" else quadrature.engine_for(spec)
    if not isinstance(engine, str):
        try:
            posterior = quadrature.integrate(spec, engine, tails)
            return Inference(posterior, "quadrature", "it is deterministic and covers this model")
        except ConvergenceError as error:
            engine = str(error)
    if method == "quadrature":
        raise MetapriorError(f"Quadrature cannot fit this model: {engine}. Use method='nuts'.")
    from metaprior.inference.nuts import sample_posterior

    return Inference(sample_posterior(spec, seed, progress=progress), "nuts", engine)
