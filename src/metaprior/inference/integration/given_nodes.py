"""A posterior again, from nodes s[j] and weights w[j] that an earlier fit found.

p(SDs | y) = sum over j of w[j] Point(s[j]), and all else follows from one pass over the rows.
"""

from dataclasses import replace

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.specification import Specification
from metaprior.inference.engines.choice import engine_for
from metaprior.inference.posterior import Nodes, Posterior


def on_given_nodes(spec: Specification, sds: Floats, weights: Floats, error: float) -> Posterior:
    engine, nodes = engine_for(spec), Nodes(sds[weights > 0], np.log(weights[weights > 0]))
    assert not isinstance(engine, str)
    bare = Posterior.at(spec, engine, nodes)
    nodes = replace(nodes, log_weights=nodes.log_weights - bare.coefficients.log_marginal)
    return replace(bare, nodes=nodes, error=error)
