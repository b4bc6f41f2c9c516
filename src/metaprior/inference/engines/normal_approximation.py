"""Normal data that say nearly what the real data say, near the posterior's centre.

Each row's value is one step of Fisher scoring from its fitted location eta:

    value = eta + variance(eta) * d log f(eta) / d eta.

So a count's variance does not depend on its own result, and under Student's t a wild value is
pulled in.
"""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.specification import Specification
from metaprior.inference.engines.row_likelihood import fit_rows
from metaprior.inference.locations import own_rows
from metaprior.inference.posterior import Posterior


@dataclass(frozen=True, eq=False)
class NormalData:
    spec: Specification
    values: Floats
    fitted: Floats | None
    """Each row's location, at which its sampling variance is taken."""

    def variance(self, sds: Floats, rows: np.ndarray | slice = slice(None)) -> Floats:
        """(J, rows) Of each value about its location."""
        spec = self.spec
        sampling = spec.response.sampling_variance(spec.sigma(sds), self.fitted)
        wider = 1 if spec.heterogeneity == "normal" else (STUDENT_NU + 3) / (STUDENT_NU + 1)
        return sampling[..., rows] + wider * spec.tau(sds)[:, None] ** 2


def centre_of(posterior: Posterior) -> tuple[Floats, Floats]:
    """Each row's mean location, and one typical node."""
    weights, pieces = (
        posterior.weights,
        posterior.location_moments(own_rows(posterior.spec, errors=True)),
    )
    eta = np.sum([np.tensordot(weights[part], mean, 2) for part, mean, _ in pieces], axis=0)
    # The SDs may have no mean, but their roots have one.
    return eta, (posterior.node_weights @ np.sqrt(posterior.sds))[None] ** 2


def normal_approximation(posterior: Posterior) -> NormalData:
    spec = posterior.spec
    if spec.gaussian:
        return NormalData(spec, spec.response.y, None)
    eta, sds = centre_of(posterior)
    score = fit_rows(spec, eta[None, None], sds, moments=True).slope[0, 0]
    return NormalData(spec, eta + score * NormalData(spec, eta, eta).variance(sds)[0], eta)
