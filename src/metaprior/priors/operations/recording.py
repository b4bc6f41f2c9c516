"""The record of what was done to a prior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.distribution import Distribution


def after_step[P: BasePrior](
    prior: P, result: Distribution, name: str, arguments: Mapping[str, Any], **changes: Any
) -> P:
    """`result` as a prior with one more step in its sources, such as `update(n=20, ...)`."""
    written = ", ".join(
        f"{key}={_literal(value)!r}" for key, value in arguments.items() if value is not None
    )
    sources = changes.pop("sources", prior.sources)
    sources = replace(sources, steps=(*sources.steps, f"{name}({written})"))
    return prior.replace(**{"distribution": result, "sources": sources, "loss": None} | changes)


def _literal(value: Any) -> object:
    """NumPy's numbers as Python's, whose text can be read back."""
    if isinstance(value, str | dict | int):
        return value
    return int(value) if isinstance(value, np.integer) else float(value)
