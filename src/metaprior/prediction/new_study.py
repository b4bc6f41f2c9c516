"""The new study that a check, a plot or a report speaks of."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from metaprior.formula.specification import Specification
from metaprior.inference.locations import Locations, typical_row
from metaprior.inference.true_value import predict
from metaprior.prediction.fitted import BaseFit
from metaprior.prediction.new_rows import one_row
from metaprior.prediction.predictor import prior_for
from metaprior.priors.prior import Prior

type At = Mapping[str, object] | None


def moderators(spec: Specification) -> dict[str, pd.Series]:
    """The columns that a new study must give, with the past studies' values."""
    designs = [spec.design, *(group.slope.design for group in spec.groups if group.slope)]
    return {name: pd.Series(v) for design in designs for name, v in design.variables.items()}


def location_at(spec: Specification, at: At) -> Locations:
    """Without `at`, a study in new groups at the moderators' means."""
    return typical_row(spec) if at is None or at == {} else one_row(spec, at)


def described(spec: Specification, at: At) -> str:
    """'at latitude = 30', or nothing where every new study is alike."""
    if at:
        return "at " + ", ".join(f"{name} = {value}" for name, value in at.items())
    names = moderators(spec)
    return f"at the studies' average {' and '.join(names)}" if names else ""


def prior_at(fit: BaseFit, at: At) -> Prior:
    spec, provenance = fit.model.spec, fit.provenance
    location = location_at(spec, at)
    if not at and moderators(spec):
        note = f"This prior is for a study {described(spec, at)}; other values give other priors."
        provenance = replace(provenance, notes=(*provenance.notes, note))
    return prior_for(provenance, spec, location, predict(fit.posterior, location), at or {})
