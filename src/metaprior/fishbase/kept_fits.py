"""A fit as weighted values of its SDs: few enough to predict for every species, and easy to keep.

Given the SDs, all else follows from one pass over the rows, so they are all that a fit has to save.
"""

from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import combinations_with_replacement
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from scipy import special

from metaprior.common import files
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.inference.integration.given_nodes import on_given_nodes
from metaprior.model import Fit, Model

THINNING_ERROR = 5e-4
"""The most that thinning was seen to move a quantile, as a share of the 95% interval."""
TAILS = (1, 2, 3, 5)
"""In SDs: where thinning keeps a new study's tail areas, out to well past the 95% interval."""


@dataclass(frozen=True, eq=False)
class KeptFit:
    sds: Floats
    weights: Floats
    few: Floats
    """Weights that are 0 for most nodes, yet give the same priors."""
    error: float
    method: str
    reason: str

    @classmethod
    def of(cls, fit: Fit) -> "KeptFit":
        weights = fit.posterior.node_weights
        sds, weights = fit.posterior.sds[weights > 0], weights[weights > 0]
        error = fit.posterior.error + THINNING_ERROR
        return cls(sds, weights, _weights_on_few_nodes(sds, weights), error, fit.method, fit.reason)

    def fit(self, model: Model, *, thin: bool = False) -> Fit:
        posterior = on_given_nodes(
            model.spec, self.sds, self.few if thin else self.weights, self.error
        )
        return Fit(model, posterior, "nuts" if self.method == "nuts" else "quadrature", self.reason)

    def save(self, path: Path, key: str) -> None:
        """If the folder cannot be written, the next run only has to fit again."""
        content = BytesIO()
        np.savez(content, key=key, **vars(self))
        with suppress(OSError, MetapriorError):
            path.parent.mkdir(exist_ok=True)
            files.overwrite(path, content.getvalue())

    @classmethod
    def load(cls, path: Path, key: str) -> "KeptFit | None":
        """None if the file is missing or damaged, or is from other rows."""
        with (
            suppress(OSError, EOFError, ValueError, KeyError, BadZipFile),
            path.open("rb") as file,
            np.load(file) as saved,
        ):
            if saved["key"] == key:
                arrays = (saved[name] for name in ("sds", "weights", "few"))
                return cls(*arrays, *(saved[name].item() for name in ("error", "method", "reason")))
        return None


def _weights_on_few_nodes(sds: Floats, weights: Floats) -> Floats:
    """Weights on about 100 nodes that keep the averages on which a prior depends.

    Those are the moments of the SDs up to the third, on a bounded scale, and the tails that the SDs
    give a new species, genus, family or order. By Caratheodory's theorem k nodes can match k
    averages, and non-negative least squares finds them.
    """
    from scipy.optimize import nnls

    bounded = special.expit(2 * (np.log(sds) - weights @ np.log(sds)))
    centred = (bounded - weights @ bounded).T
    terms = (
        term for n in range(4) for term in combinations_with_replacement(range(len(centred)), n)
    )
    spreads = np.sqrt(np.cumsum(sds.T[::-1] ** 2, axis=0))[2:]
    features = [centred[list(term)].prod(axis=0) for term in terms]
    features += [special.ndtr(-z * (weights @ sd) / sd) for sd in spreads for z in TAILS]
    root = np.sqrt(weights)
    basis = np.linalg.qr((np.array(features) * root).T).Q.T
    few = root * nnls(basis, basis @ root)[0]
    return few / few.sum()
