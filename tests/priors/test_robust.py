"""A vague part is never narrower than the prior."""

import numpy as np
import pytest

from metaprior import MetapriorError, Prior, Registry
from metaprior.priors.sources import Sources


def test_the_baltic_herring_prior_widens():
    model = Registry().model("herring-lm", where={"sea": "Baltic"})
    prior = model.fit().predict_prior()
    (low, high), (lower, higher) = prior.interval(), prior.robustify(0.2, sigma=2).interval()
    assert lower < low < high < higher


@pytest.mark.parametrize("seed", range(24))
def test_the_default_vague_part_never_narrows_the_interval(long_t, seed):
    rng = np.random.default_rng(seed)
    nu, spread, centre = rng.uniform(1, 8), 10 ** rng.uniform(-2, 0), rng.normal(-2, 2)
    sigma = spread * 10 ** rng.uniform(-2, 1)
    prior, sigma = [
        (long_t("identity", centre, spread, nu), sigma),
        (long_t("log", centre, spread, nu), sigma * np.exp(centre)),
        (
            long_t(
                "log",
                centre,
                spread,
                nu,
                sources=Sources("rate(events, days) ~ 1"),
                observation_unit="exposure",
            ),
            None,
        ),
        (Prior(f"Gamma({spread * 3}, {10 ** rng.uniform(0, 4)})"), None),
        (Prior(f"LogitNormal({centre}, {3 + spread})"), None),
        (Prior(f"Uniform(0, {spread + 1})"), sigma),
    ][seed % 6]
    robust = prior.robustify(rng.uniform(0.05, 0.5), sigma=sigma)
    assert np.ptp(robust.interval()) > np.ptp(prior.interval())
    if prior.link != "logit":
        assert robust.interval()[0] < prior.interval()[0]


def test_a_prior_as_vague_as_can_be_stays_as_it_is():
    prior = Prior("Gamma(0.001, 0.001)")
    assert prior.robustify().cdf([1e-9, 1]) == pytest.approx(prior.cdf([1e-9, 1]))


def test_a_narrow_vague_part_of_the_users_is_refused():
    with pytest.raises(MetapriorError, match=r"narrower than the prior.*-0\.98"):
        Prior("Normal(0, 1)").robustify(0.2, "Normal(0, 0.5)")
    assert Prior("Beta(1, 1)").robustify(0.2, "Beta(1, 1)").median() == pytest.approx(0.5)
