"""Counts in levels against convolution on a lattice."""

import pickle

import numpy as np
import pandas as pd
import pytest
from inference.convolution import Q, exact

import metaprior as mp
from metaprior.inference.engines.corrected import CorrectedEngine
from metaprior.inference.engines.propagation import PropagationEngine
from metaprior.prediction.leave_out import REWEIGHTED, leave_out, refit

CASES = {
    "common": ([52, 110, 191, 125, 48, 94, 260, 153], 500, "logit", PropagationEngine),
    "one wild row": ([0, 1, 0, 2, 0, 0, 60, 0], 100, "cloglog", None),
    "rates": ([30, 22, 90, 75, 41, 60, 12, 19], 50, "log", PropagationEngine),
    "no events": ([0] * 8, 100, "logit", CorrectedEngine),
    "one event": ([1, 0, 0, 0, 0, 0, 0, 0], 100, "log", CorrectedEngine),
    "events in one group": ([9, 12, 0, 0, 0, 0, 0, 0], 100, "logit", CorrectedEngine),
    "nearly all events": ([10, 10, 9, 10, 10, 10, 7, 10], 10, "probit", CorrectedEngine),
}
PRIORS = {"Intercept": "Normal(-2, 3)", "tau_g": "HalfNormal(1)", "tau": "HalfNormal(1)"}


def fitted(name):
    events, n, link, _ = CASES[name]
    table = pd.DataFrame({"e": events, "n": n, "g": np.repeat(range(4), 2)})
    formula = f"{'rate' if link == 'log' else 'p'}(e, n) ~ 1 + (1|g)"
    return mp.Model(formula, table, PRIORS, link).fit("quadrature")


@pytest.mark.parametrize("name", CASES)
def test_new_and_known_groups(name):
    fit, (_, _, link, engine) = fitted(name), CASES[name]
    span, step = ((-9, 8), 0.025) if min(CASES[name][0]) > 7 else ((-24, 16), 0.06)
    quantiles, evidence = exact(fit.model.data, (-2, 3), (1, 1), link, [0, 3], span, step, 14)
    found = [
        fit.predict_prior(at).distribution.ppf(Q, fit.model.spec.link)
        for at in ({}, {"g": 0}, {"g": 3})
    ]
    errors = np.abs(found - quantiles).max(axis=1) / np.ptp(quantiles, axis=1)
    assert engine is None or isinstance(fit.posterior.engine, engine)
    assert errors[0] < fit.error < 0.01
    assert errors.max() < 0.01
    assert fit.posterior.log_evidence == pytest.approx(evidence, abs=0.02)


@pytest.mark.parametrize("name", ["common", "events in one group"])
def test_with_no_spread_between_groups_it_is_the_model_without_them(name):
    table = fitted(name).model.data.assign(x=[0, 1] * 4, h=[0, 1, 2] * 2 + [0, 1])
    priors = {"Intercept": "Normal(-2, 3)", "x": "Normal(0, 1)", "tau": "HalfNormal(1)"}
    plain = mp.Model("p(e, n) ~ x", table, priors).fit()
    crossed = mp.Model("p(e, n) ~ x + (1|g) + (1|h)", table, priors | {"tau_g": 0, "tau_h": 0}).fit(
        "quadrature"
    )
    ours, theirs = crossed.shrinkage("link"), plain.shrinkage("link")
    assert (np.abs(ours["mean"] - theirs["mean"]) / theirs["sd"]).max() < 0.03
    assert ours["sd"].to_numpy() == pytest.approx(theirs["sd"], rel=0.03)
    assert crossed.posterior.log_evidence == pytest.approx(plain.posterior.log_evidence, abs=0.02)


@pytest.mark.parametrize("name", ["common", "one event"])
@pytest.mark.parametrize("size", [1, 2])
def test_leaving_out_matches_a_refit(name, size):
    posterior, codes = fitted(name).posterior, np.arange(8) // size
    held, (scores, prior) = leave_out(posterior, codes), refit(posterior, codes == 2)
    assert held.method[2] == REWEIGHTED
    assert held.log_density[codes == 2] == pytest.approx(scores[0], abs=0.03)
    assert held.prior[2] == pytest.approx(prior, abs=0.02 * np.ptp(prior))


def test_a_fit_repeats_and_pickles():
    fit = fitted("one event")
    again = pickle.loads(pickle.dumps(fitted("one event")))
    assert again.predict_prior({"g": 1}).interval() == fit.predict_prior({"g": 1}).interval()
