import numpy as np
import pytest

from metaprior import Prior
from metaprior.priors.distributions.distribution import Distribution, Tails
from metaprior.priors.distributions.links import link_named


@pytest.fixture(scope="session")
def long_t():
    """Makes a Student-t on a link scale as a long mixture of normals, like a predicted prior."""

    def make(link="identity", centre=-1.0, scale=0.3, nu=3, **fields):
        logs = np.arange(-5, 12, 0.1)
        weights = np.exp(-nu * logs - nu / 2 * np.exp(-2 * logs))
        sds, weights = scale * np.exp(logs[weights > 0]), weights[weights > 0]
        means = np.full(len(sds), float(centre))
        mixture = weights / weights.sum(), means, sds, link_named(link), Tails(nu, 0)
        return Prior(Distribution.normals(*mixture), link=link, **fields)

    return make


@pytest.fixture(scope="session")
def long_normal():
    """Makes a normal on a link scale as a long mixture, so that its closed forms are known."""

    def make(link, centre, sd, **fields):
        z = np.linspace(-12, 12, 97)
        weights = np.exp(-(z**2) / 2)
        mixture = weights / weights.sum(), centre + 0.8 * sd * z, np.full(97, 0.6 * sd)
        return Prior(Distribution.normals(*mixture, link_named(link)), link=link, **fields)

    return make
