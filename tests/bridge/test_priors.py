"""Priors as PyMC's variables: the same density on every scale, and after the change to scores."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import integrate, special

import metaprior as mp
from metaprior.priors.distributions.links import IDENTITY, LINKS
from metaprior.priors.exports.pymc_transforms import NormalScores

ROBUST = "0.8*Normal(16, 1) + 0.2*Normal(16, 5)"
SPIKE = "0.8*Normal(0, 0.02) + 0.2*Normal(0, 2)"


@pytest.fixture(autouse=True)
def no_compiling():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def variable(prior):
    with pm.Model():
        return (prior.dist or getattr(pm, prior.name))("x", **prior.args)


@pytest.mark.parametrize(
    ("text", "link"),
    [
        (ROBUST, "identity"),
        ("LogNormal(3, 0.2)", "log"),
        ("LogNormal(3, 0.2)", "identity"),
        ("Gamma(4, 2)", "log"),
        ("0.8*Beta(19, 58) + 0.2*Beta(1, 1)", "logit"),
        ("Beta(2, 5)", "cloglog"),
        ("Beta(2, 5)", "probit"),
    ],
)
def test_the_density_has_the_jacobian(text, link):
    prior, scale = mp.Prior(text), LINKS[link]
    x = prior.ppf([0.001, 0.3, 0.9, 0.999])
    z, step = scale.forward(x), 1e-6
    slope = (scale.inverse(z + step) - scale.inverse(z - step)) / (2 * step)
    found = pm.logp(variable(prior.to_bambi(link)), z).eval()
    np.testing.assert_allclose(found, prior.logpdf(x) + np.log(slope), atol=1e-7)


def test_density_and_gradient_are_finite_ten_sds_out():
    x = pt.scalar()
    with pm.Model():
        density = pm.logp(mp.Prior(ROBUST).to_pymc("x"), x)
    assert density.eval({x: 66.0}) == pytest.approx(mp.Prior(ROBUST).logpdf(66.0))
    assert pt.grad(density, x).eval({x: 66.0}) == pytest.approx(-2)


@pytest.mark.parametrize("text", [SPIKE, "0.5*Normal(0, 1) + 0.5*Normal(100, 1)"])
def test_scores_are_a_change_of_variable(text):
    prior = mp.Prior(text)
    scores = NormalScores(prior.distribution, IDENTITY)
    u = pt.as_tensor(np.linspace(-7, 7, 2000))
    x, log_slope = scores.backward(u).eval(), scores.log_jac_det(u).eval()
    assert (np.diff(x) > 0).all()
    np.testing.assert_allclose(scores.forward(pt.as_tensor(x)).eval(), u.eval(), atol=1e-9)
    np.testing.assert_allclose(pt.grad(scores.backward(u).sum(), u).eval(), np.exp(log_slope))
    # The prior is all but N(0, 1) on this scale, which is what leaves no valley.
    below = integrate.cumulative_trapezoid(np.exp(prior.logpdf(x) + log_slope), u.eval())
    np.testing.assert_allclose(below, special.ndtr(u.eval()[1:]), atol=2e-3)
