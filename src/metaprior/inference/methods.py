"""The choice of a method for p(beta, effects, SDs | y): quadrature if it can, or else NUTS."""

from typing import Literal, NamedTuple

from metaprior.common.errors import ConvergenceError, MetapriorError
from metaprior.formula.specification import Specification
from metaprior.inference.engines.choice import engine_for
from metaprior.inference.posterior import Posterior
from metaprior.inference.quadrature import by_quadrature

type Method = Literal["auto", "quadrature", "nuts"]


class Inference(NamedTuple):
    posterior: Posterior
    method: Literal["quadrature", "nuts"]
    reason: str


def infer(
    spec: Specification, method: Method = "auto", seed: int | None = None, *, progress: bool = False
) -> Inference:
    if method not in ("auto", "quadrature", "nuts"):
        raise MetapriorError(f"method is 'auto', 'quadrature' or 'nuts', not {method!r}.")
    engine = "it was asked for" if method == "nuts" else engine_for(spec)
    if not isinstance(engine, str):
        try:
            posterior = by_quadrature(spec, engine)
            return Inference(posterior, "quadrature", "it is deterministic and covers this model")
        except ConvergenceError as error:
            engine = str(error)
    if method == "quadrature":
        raise MetapriorError(f"Quadrature cannot fit this model: {engine}. Use method='nuts'.")
    from metaprior.inference.nuts import sample_posterior

    return Inference(sample_posterior(spec, seed, progress=progress), "nuts", engine)
