"""Normal data that say nearly what the real data say, near the posterior's centre.

Each row's value is one step of Fisher scoring from its fitted location. So a count's variance does
not depend on its own result, and under Student's t a wild value is pulled in.
"""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.response import Counts
from metaprior.formula.specification import Specification
from metaprior.inference.engines.row_likelihood import fit_rows
from metaprior.inference.posterior import Posterior
from metaprior.prediction.new_rows import own_rows


@dataclass(frozen=True, eq=False)
class StandIn:
    spec: Specification
    values: Floats
    sampling: Floats | None
    """For counts, the sampling variance at the fitted location."""

    def variance(self, sds: Floats, rows: np.ndarray | slice = slice(None)) -> Floats:
        """(J, rows) Of each value about its location."""
        spec = self.spec
        sampling = spec.sampling_variance(sds) if self.sampling is None else self.sampling
        wider = 1 if spec.heterogeneity == "normal" else (STUDENT_NU + 3) / (STUDENT_NU + 1)
        return sampling[..., rows] + wider * spec.tau(sds)[:, None] ** 2


def stand_in(posterior: Posterior) -> StandIn:
    spec, response = posterior.spec, posterior.spec.response
    if spec.gaussian:
        return StandIn(spec, response.y, None)
    weights, pieces = posterior.weights, posterior.locations(own_rows(spec))
    eta = np.sum([np.tensordot(weights[part], mean, 2) for part, mean, _ in pieces], axis=0)
    # The SDs may have no mean, but their roots have one.
    sds = (posterior.node_weights @ np.sqrt(posterior.sds))[None] ** 2
    sampling = None
    if isinstance(response, Counts):
        x = spec.link.inverse(eta)
        natural = x * (1 - x * (response.kind == "binomial")) / response.size
        sampling = np.maximum(natural, 1e-300) * np.exp(-2 * spec.link.log_slope(eta))
    score = fit_rows(spec, eta[None, None], sds, moments=True).slope[0, 0]
    return StandIn(spec, eta + score * StandIn(spec, eta, sampling).variance(sds)[0], sampling)
