"""The sampler's density against the model as it is written down, in natural parameters."""

import numpy as np
import pandas as pd
import pytensor
import pytest
from pytensor.compile.mode import Mode
from scipy import stats

import metaprior as mp


def exchangeable(model):
    return "mu" not in model.priors and not model.flat_mu


def written_down(model, p10, phi, alpha, q, sites, mean, sd):
    """`sites` holds mu, or p11 + p10 at a site with no catches if `mu` has a prior of its own."""
    survey, priors, x = model.survey, model.priors, model.design.matrix
    catches, pcr, y = survey.catches, survey.pcr, survey.catches["count"].to_numpy()
    has_mu = survey.paired | exchangeable(model)
    beta = x @ alpha + model.design.offset
    p = np.where(has_mu, sites / (sites + np.exp(beta)) + p10, sites)
    assert ((p10 < p) & (p <= 1)).all()
    first = catches[catches["gear"] == 0]
    vague = stats.norm(np.log(first["count"].sum() / first["effort"].sum()), 10)

    total = priors["p10"].logpdf(p10) - np.log(q)
    if "alpha" in priors:
        total += stats.norm(0, 10).logpdf(alpha).sum()
    else:
        total += vague.logpdf(beta.mean()) + stats.norm(0, 2.5).logpdf(alpha[1] * x[:, 1].std())
    if exchangeable(model):
        total += stats.lognorm(sd, scale=np.exp(mean)).logpdf(sites).sum()
        total += vague.logpdf(mean) + stats.gamma(3, scale=1 / 1.5).logpdf(sd)
    else:
        flat = stats.expon(scale=1000 * (y / catches["effort"]).max())
        total += priors.get("mu", flat).logpdf(sites[has_mu]).sum()
        total += stats.uniform(p10, 1 - p10).logpdf(p[~has_mu]).sum()

    total += stats.binom.logpmf(pcr["positives"], pcr["replicates"], p[pcr["site"]]).sum()
    expected = sites[catches["site"]] * np.array([1, q])[catches["gear"]] * catches["effort"]
    if model.family == "poisson":
        return total + stats.poisson.logpmf(y, expected).sum()
    total += priors["phi"].logpdf(phi)
    if model.family == "negativebinomial":
        return total + stats.nbinom.logpmf(y, phi, phi / (phi + expected)).sum()
    gamma = stats.gamma(phi, scale=expected / phi)
    return total + np.where(y > 0, gamma.logpdf(y), gamma.logcdf(y[y > 0].min())).sum()


def evaluator(model, names):
    """The log density and these variables at a vector of the sampler's values, and its length."""
    joint = model.to_pymc()
    names = [name for name in names if name in joint.named_vars]
    outputs = [joint.logp(), *joint.replace_rvs_by_values([joint[name] for name in names])]
    function = pytensor.function(joint.value_vars, outputs, mode=Mode("py", "fast_compile"))
    sizes = {"whitened": len(model.design.columns), "site": len(model.survey.sites), "log_q": 1}
    shapes = {f"{name}_step": (size,) for name, size in sizes.items()}
    shapes = [shapes.get(variable.name, ()) for variable in joint.value_vars]
    ends = np.cumsum([int(np.prod(shape)) for shape in shapes])

    def evaluate(point):
        logp, *values = function(*map(np.reshape, np.split(point, ends[:-1]), shapes))
        return logp, dict(zip(names, values, strict=True))

    return evaluate, ends[-1]


def predicted():
    controls = {"positives": [0, 1, 3, 0, 2], "n": [60, 90, 120, 45, 200]}
    return mp.Model("p(positives, n) ~ 1", controls).fit().predict_prior()


@pytest.mark.parametrize(
    ("family", "p10", "others"),
    [
        ("poisson", predicted, {}),
        ("negativebinomial", lambda: "LogNormal(-3.368, 0.804)", {"mu": "Flat"}),
        ("negativebinomial", lambda: None, {}),
        (
            "gamma",
            lambda: "0.8*LogitNormal(-4, 1) + 0.2*Beta(1, 1)",
            {"phi": "Normal(2, 3)", "mu": "LogNormal(0, 3)"},
        ),
    ],
)
def test_the_density_is_the_models(catches, pcr, covariates, family, p10, others):
    catches = catches.assign(effort=[1, 2, 2, 0.5, 1, 3, 1])
    covariates = covariates.assign(litres=[1, 2, 2, 5])
    formula = "salinity + offset(log(litres))"
    model = mp.edna.joint_model(
        catches, pcr, covariates, formula, family=family, p10=p10(), **others
    )
    names = ("p10", "phi", "alpha", "q", "mu", "log_mu_mean", "log_mu_sd")
    evaluate, size = evaluator(model, names)

    def natural(point):
        logp, at = evaluate(point)
        beta = model.design.matrix @ at["alpha"] + model.design.offset
        p = at["mu"] / (at["mu"] + np.exp(beta)) + at["p10"]
        at["mu"] = np.where(model.survey.paired | exchangeable(model), at["mu"], p)
        at["q"] = at["q"][1]
        return logp, [at.get(name, []) for name in names]

    gaps = []
    for point in np.random.default_rng(1).normal(0, 1, (4, size)):
        logp, values = natural(point)
        slopes = [
            (np.hstack(natural(point + step)[1]) - np.hstack(natural(point - step)[1])) / 2e-5
            for step in 1e-5 * np.eye(len(point))
        ]
        gaps.append(logp - written_down(model, *values) - np.linalg.slogdet(slopes)[1])
    assert np.ptp(gaps) < 1e-5


def comparable(model, unit=1.0):
    """The log density and the sites' `mu` and `beta`, over a fixed cloud of the sampler's values.

    A coding may turn the whitened axes, so steps along them are given as changes of `beta`.
    """
    evaluate, size = evaluator(model, ("alpha", "mu"))
    place = slice(1, 1 + len(model.design.columns))

    def beta(point):
        return model.design.matrix @ evaluate(point)[1]["alpha"] + model.design.offset

    axes = np.column_stack([beta(step) - beta(0 * step) for step in np.eye(size)[place]])
    rng, rows = np.random.default_rng(2), []
    for point in rng.normal(0, 1, (4, size)):
        point[place] = np.linalg.lstsq(axes, rng.normal(size=len(axes)))[0]
        logp, at = evaluate(point)
        rows.append([logp, *np.log(at["mu"] * unit), *(beta(point) + np.log(unit))])
    rows = np.array(rows)
    rows[:, 0] -= rows[0, 0]
    return rows


@pytest.mark.parametrize("seed", [0, 1])
def test_the_default_model_is_the_same_in_any_origin_units_and_coding(seed):
    rng = np.random.default_rng(seed)
    catches, pcr = mp.edna.simulate(rng.lognormal(0, 1, 9), q={"a": 1, "b": 2}, seed=rng)
    catches["effort"] = rng.choice([1, 2, 3], len(catches))
    x, unit, origin = rng.normal(size=9), rng.lognormal(0, 3), rng.uniform(1000, 3000)
    plain = pd.DataFrame({"site": range(1, 10), "x": x, "arm": list("abc") * 3})
    raw = plain.assign(x=origin + 7 * x, arm=plain["arm"].map({"a": "z", "b": "y", "c": "x"}))
    first = mp.edna.joint_model(catches, pcr, plain, "arm + x + I(x**2)")
    catches["effort"] *= unit
    second = mp.edna.joint_model(catches, pcr, raw, "0 + arm + x + I(x**2)")
    assert comparable(second, unit) == pytest.approx(comparable(first), rel=1e-5, abs=1e-5)
