"""Each of a prior's tools, on a short mixture, a predicted prior and a very long mixture."""

from functools import partial

import numpy as np

import metaprior as mp
from benchmarks.harness import duration, print_table, seconds
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.links import LOGIT


def main():
    rng, size = np.random.default_rng(1), 50_000
    means, sds = rng.normal(-1, 0.2, size), np.hypot(0.1, rng.normal(0, 0.4, size))
    priors = [
        mp.Prior("0.6*Beta(19, 58) + 0.4*Beta(3.5, 9.5)"),
        mp.Registry().model("spondylitis-placebo").fit().predict_prior(),
        mp.Prior(Distribution.normals(np.full(size, 1 / size), means, sds, LOGIT)),
    ]
    tools = {
        "approximate": lambda prior: prior.approximate("Beta"),
        "effective_sample_size": lambda prior: prior.effective_sample_size(),
        "update": lambda prior: prior.update(events=9, n=20),
        "robustify and conflict": lambda prior: prior.robustify().conflict(events=9, n=20),
        "predictive interval": lambda prior: prior.predictive(n=200).interval(),
        "export to Stan": lambda prior: prior.export("stan"),
    }
    print_table(
        ["Components", *(f"{prior.distribution.size:,}" for prior in priors)],
        [
            [name, *(duration(seconds(partial(tool, prior), 0.2)) for prior in priors)]
            for name, tool in tools.items()
        ],
    )


if __name__ == "__main__":
    main()
