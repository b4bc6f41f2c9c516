"""Exports run in their receivers. Set METAPRIOR_TEST_STAN=1 for those that compile C++."""

import os
import shutil

import numpy as np
import pytest
from scipy import special

from benchmarks.harness import in_r, r_has
from metaprior import Prior
from metaprior.priors.distributions.links import LOGIT

ROBUST = Prior("0.8*Normal(16, 1) + 0.2*Normal(16, 5)")
FAR = np.array([-34.0, 6, 15.5, 26, 66])
LEVELS = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
EVERY_KIND = [
    "0.8*Normal(16, 1) + 0.2*Normal(16, 5)",
    "0.5*Beta(0.5, 3) + 0.5*LogitStudentT(4, 1, 0.5)",
    "0.4*ProbitNormal(-1, 0.5) + 0.6*CloglogNormal(-1, 0.4)",
    "0.3*LogNormal(1, 0.3) + 0.3*Gamma(3, 2) + 0.2*InverseGamma(3, 2) + 0.2*Exponential(3)",
    "0.2*HalfNormal(2) + 0.2*HalfCauchy(3) + 0.2*HalfStudentT(4, 2) + 0.2*Uniform(-3, 1) "
    "+ 0.2*Cauchy(-1, 2)",
    "Normal(3e9, 2e9)",
]
# Debian's BH package leaves Boost's headers where the system keeps them.
BOOST = """if (!nzchar(system.file("include", package = "BH")))
  rstan::rstan_options(boost_lib = "/usr/include")
"""
compiles = pytest.mark.skipif(
    os.environ.get("METAPRIOR_TEST_STAN") != "1", reason="METAPRIOR_TEST_STAN is not 1"
)


def require(package):
    if not (shutil.which("Rscript") and r_has(package)):
        pytest.skip(f"R's {package} is not installed")


def test_jags_draws_the_prior(long_t):
    require("rjags")
    priors = [*map(Prior, EVERY_KIND), long_t("logit").robustify(), long_t("log")]
    shares = in_r(
        """t(sapply(seq_along(data$code), function(i) {
          seed <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 1)
          model <- rjags::jags.model(textConnection(data$code[i]), inits = seed, quiet = TRUE)
          draws <- rjags::jags.samples(model, "theta", 40000, progress.bar = "none")$theta
          ecdf(as.vector(draws))(data$quantiles[i, ])
        }))""",
        {
            "code": [prior.export("jags") for prior in priors],
            "quantiles": [prior.ppf(LEVELS).tolist() for prior in priors],
        },
    )
    assert (np.abs(shares - LEVELS) < 4 * np.sqrt(LEVELS * (1 - LEVELS) / 40000)).all()


def test_r_reads_the_other_exports():
    require("jsonlite")
    code = [ROBUST.export(target) for target in ("jabba", "spict", "rbest", "ednajoint")]
    got = in_r(
        """inp <- list(); `::` <- function(package, name) cbind
        for (text in data$code) eval(parse(text = text)); rm(`::`)
        list(r = r.prior, spict = inp$priors$logr, phi = phi_priors, mixture = t(prior))""",
        {"code": code},
    )
    assert got["mixture"] == [[0.8, 16, 1], [0.2, 16, 5]]
    assert got["spict"] == pytest.approx([np.log(got["r"][0]), got["r"][1], 1])
    assert got["phi"][0] / got["phi"][1] == pytest.approx(16, rel=0.02)


@compiles
def test_stan_has_the_log_density():
    require("rstan")
    priors = [Prior(written) for written in EVERY_KIND]
    exports = [prior.export("stan", f"p{i}") for i, prior in enumerate(priors)]
    # One program with every function, since each compilation takes a minute.
    others = "".join(e.split("functions {")[1].split("}\nparameters")[0] for e in exports[1:])
    x = np.array([prior.ppf(LEVELS) for prior in priors])
    program = exports[0].replace("functions {", "functions {" + others)
    program += f"generated quantities {{ matrix[{len(x)}, {len(LEVELS)}] density;\n"
    for (i, j), value in np.ndenumerate(x):
        program += f"density[{i + 1}, {j + 1}] = p{i}_prior_lpdf({value:.17e});\n"
    got = in_r(
        BOOST
        + """fit <- rstan::stan(model_code = data$program, chains = 1, iter = 10, refresh = 0)
        list(density = rstan::extract(fit)$density[1, , ],
             far = sapply(data$far, function(x) rstan::log_prob(fit, x)),
             slope = sapply(data$far, function(x) rstan::grad_log_prob(fit, x)))""",
        {"program": program + "}\n", "far": FAR.tolist()},
    )
    expected = np.array([prior.logpdf(row) for prior, row in zip(priors, x, strict=True)])
    assert np.array(got["density"]) == pytest.approx(expected, abs=1e-6)
    assert got["far"] == pytest.approx(ROBUST.logpdf(FAR))
    slope = (ROBUST.logpdf(FAR + 1e-5) - ROBUST.logpdf(FAR - 1e-5)) / 2e-5
    assert got["slope"] == pytest.approx(slope, rel=1e-5)


@compiles
def test_brms_has_the_log_density_on_the_link_scale():
    require("brms")
    prior, z = Prior("0.8*LogitNormal(-1, 0.3) + 0.2*Beta(0.5, 0.5)"), np.array([-50, -1, 0.5, 50])
    got = in_r(
        BOOST
        + """eval(parse(text = data$code))
        fit <- brms::brm(y ~ 0 + Intercept, data.frame(y = 0:1), brms::bernoulli(), chains = 1,
          prior = Intercept_prior, stanvars = Intercept_stanvars, sample_prior = "only",
          iter = 10, refresh = 0)
        sapply(data$z, function(z) rstan::log_prob(fit$fit, z))""",
        {"code": prior.export("brms"), "z": z.tolist()},
    )
    assert got == pytest.approx(prior.distribution.logpdf(z, LOGIT))


def test_pymc_has_the_log_density_far_out():
    import pymc as pm

    with pm.Model() as model:
        ROBUST.to_pymc("theta")
    density, slope = (
        model.compile_logp(mode="FAST_COMPILE"),
        model.compile_dlogp(mode="FAST_COMPILE"),
    )
    assert [density({"theta": x}) for x in FAR] == pytest.approx(ROBUST.logpdf(FAR))
    assert np.isfinite([slope({"theta": x}) for x in FAR]).all()


def test_bambi_draws_the_prior_on_its_link_scale(long_t):
    import bambi
    import pandas as pd

    prior = long_t("logit").robustify()
    model = bambi.Model(
        "y ~ 1",
        pd.DataFrame({"y": [0, 1]}),
        family="bernoulli",
        priors={"Intercept": prior.to_bambi()},
    )
    model.build()
    draws = model.prior_predictive(4000, var_names=["Intercept"], random_seed=1).prior["Intercept"]
    below = special.expit(draws.values.ravel())[:, None] < prior.ppf(LEVELS)
    assert below.mean(axis=0) == pytest.approx(LEVELS, abs=0.03)


def test_preliz(long_t):
    pytest.importorskip("preliz")
    assert Prior("Beta(1, 20)").to_preliz().cdf(0.2) == pytest.approx(0.9884708)
    with pytest.warns(UserWarning, match="Approximation"):
        twin = long_t().to_preliz()
    assert twin.cdf(long_t().ppf(LEVELS)) == pytest.approx(LEVELS, abs=3e-3)
