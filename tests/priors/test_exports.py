"""Exports against their programs' documented conventions."""

import re

import numpy as np
import pytest
from scipy import stats

from metaprior import MetapriorError, Prior
from metaprior.priors.exports.ednajoint import P10, PHI
from metaprior.priors.exports.stock_assessment import JABBA, SPICT, SPICT_IN_A_YEAR
from metaprior.priors.exports.targets import TARGETS
from metaprior.priors.sources import Sources

FIXTURE = Prior("LogNormal", mu=np.log(0.2), sigma=0.5)
LEVELS = [0.025, 0.5, 0.975]


def code(export):
    return [line for line in export.splitlines() if not line.startswith(("#", "//"))]


def remarks(export):
    return " ".join(line[2:].strip() for line in export.splitlines() if line[:1] in "#/")


def vectors(export):
    found = re.findall(r"\bc\((.*?)\)", "\n".join(code(export)))
    return np.array([[float(value) for value in one.split(",")] for one in found])


def test_the_fisheries_conventions():
    assert code(FIXTURE.export("JABBA", "r"))[0].startswith("r.prior <- c(0.2, 0.5)")
    assert vectors(FIXTURE.export("jabba"))[1:].round(4).tolist() == [[0.2, 0.5329]] * 2
    assert code(FIXTURE.export("spict:K")) == ["inp$priors$logK <- c(-1.6094379124341, 0.5, 1)"]
    assert "dlnorm(-1.6094379124341, 4)" in FIXTURE.export("jags")


def test_stock_synthesis_says_which_reading_it_serves():
    export = FIXTURE.export("Stock Synthesis")
    assert code(export) == ["-1.6094379124341 0.5 3"]
    assert re.search(r"penalised likelihood.*0\.257.*PRIOR to -1\.8594", remarks(export))
    assert code(Prior("Normal(16, 2)").export("ss3")) == ["16 2 6"]
    assert code(Prior("Gamma(4, 2)").export("ss3")) == ["2 1 5"]
    assert code(Prior("Beta(4, 4)").export("ss3")) == ["0.5 0.166666666666667 2"]


def as_ednajoint_reads(export):
    """The lognormal with the mean and variance of the exported Beta."""
    mean, variance = stats.beta(*vectors(export)[0]).stats()
    return stats.lognorm(
        np.log1p(variance / mean**2) ** 0.5, scale=mean**2 / np.hypot(mean, variance**0.5)
    )


@pytest.mark.parametrize(
    "written",
    [
        "LogitNormal(-5, 1.5)",
        "Beta(1, 20)",
        "Beta(0.5, 100)",
        "Beta(1, 1)",
        "Beta(30, 900)",
        "0.8*Beta(2, 900) + 0.2*Beta(1, 99)",
    ],
)
def test_the_lognormal_that_ednajoint_makes_holds_the_prior(written):
    used = as_ednajoint_reads(Prior(written).export("eDNAjoint"))
    assert 0.9499 < np.ptp(Prior(written).cdf(used.interval(0.95))) < 0.96


def test_a_lognormal_reaches_ednajoint_exactly():
    prior = Prior("LogNormal(-5, 1)")
    used = as_ednajoint_reads(prior.export("ednajoint:p10"))
    assert used.ppf(LEVELS) == pytest.approx(prior.ppf(LEVELS))
    assert code(Prior("Gamma(0.25, 0.25)").export("ednajoint")) == ["phi_priors <- c(0.25, 0.25)"]


@pytest.mark.parametrize(
    ("written", "target", "message"),
    [
        ("LogNormal(-5, 1)", "ednajoint", "for p10 or for phi"),
        ("LogNormal(1, 1)", "ednajoint:p10", "percentage"),
        ("LogitNormal(-2, 3)", "ednajoint", "too wide"),
        ("LogNormal(0, 1)", "spict:BBmsy", "spict:BBmsy:2015"),
        ("LogNormal(0, 1)", "spict:logF:", "in one year"),
        ("LogNormal(0, 1)", "spict:r:2015", "every year"),
        ("Gamma(2, 3)", "spict:ngamma", "spict:n'"),
        ("LogNormal(0, 1)", "spict:M", "no natural mortality"),
        ("LogNormal(0, 1)", "spict:logmu", "no prior for"),
        ("LogNormal(0, 1)", "spict:bkfrak", "Did you mean 'bkfrac'"),
        ("LogNormal(0, 1)", "jags:r:2015", "valid code"),
    ],
)
def test_what_a_program_would_misread_is_refused(written, target, message):
    with pytest.raises(MetapriorError, match=message):
        Prior(written).export(target)


def test_each_spict_prior_has_the_form_that_spict_reads():
    for name in ("B", "F", "BBmsy", "FFmsy"):
        line = f"inp$priors$log{name} <- c(-1.6094379124341, 0.5, 1, 2015.25)"
        assert code(FIXTURE.export(f"spict:{name}:2015.25")) == [line]
        assert code(FIXTURE.export("spict", f"log{name}:2015.25")) == [line]
    assert code(Prior("Normal(-1, 2)").export("spict:mu")) == ["inp$priors$mu <- c(-1, 2, 1)"]
    export = Prior("Beta(40, 60)").export("spict:BmsyB0")
    assert code(export)[0].startswith("inp$priors$BmsyB0 <- ")
    assert vectors(export)[0] == pytest.approx([0.4, Prior("Beta(40, 60)").std(), 1], rel=0.01)


def labelled(quantity, units=None, column=False):
    sources = Sources(f"log({quantity}) ~ 1" if column else None)
    return FIXTURE.replace(quantity=quantity, units=units, sources=sources)


FIXED_MEANINGS = ["jabba", "jabba:r", "jabba:K", "jabba:psi", "spict", "spict:r", "spict:K"]
FIXED_MEANINGS += ["spict:m", "spict:n", "spict:F:2015", "ednajoint", "ednajoint:phi"]


@pytest.mark.parametrize(
    "prior",
    [
        labelled("length at maturity", "cm"),
        labelled("growth rate K of Clupea harengus", "1/year"),
        labelled("natural mortality M of Gadus morhua", "1/year"),
        labelled("von Bertalanffy K"),
        labelled("clutch volume"),
        labelled("rate of events"),
        labelled("a new estimate of r"),
        labelled("r", "1/day"),
        labelled("r", "%"),
        labelled(None, "cm"),
        *(labelled(name, column=True) for name in ("Linf", "M", "log_r", "body_mass")),
    ],
    ids=lambda prior: f"{prior.quantity} {prior.units}",
)
def test_a_prior_for_something_else_is_refused(prior):
    for target in FIXED_MEANINGS:
        with pytest.raises(MetapriorError, match="This prior is for"):
            prior.export(target)
    assert code(prior.export("ss3")) == code(FIXTURE.export("ss3"))


@pytest.mark.parametrize(
    ("prior", "jabba", "spict"),
    [
        (labelled("Intrinsic rate of natural increase", "yr^-1"), "r", "logr"),
        (labelled("r_est", column=True), "r", "logr"),
        (labelled("rmax of M. merluccius"), "r", "logr"),
        (labelled("y", "per year", column=True), "r", "logr"),
        (labelled("carrying capacity", "1000 t"), "K", "logK"),
        (labelled("initial depletion"), "psi", "logbkfrac"),
    ],
)
def test_the_quantity_chooses_the_parameter_and_rules_out_the_others(prior, jabba, spict):
    assert [line.split()[0] for line in code(prior.export("jabba"))] == [f"{jabba}.prior"]
    assert code(prior.export("spict"))[0].startswith(f"inp$priors${spict} ")
    for other in {"r", "K", "psi"} - {jabba}:
        with pytest.raises(MetapriorError, match=f"JABBA's {other} is"):
            prior.export("jabba", other)


@pytest.mark.parametrize("column", ["K", "stock_par"])
def test_an_unclear_column_needs_the_parameters_name(column):
    with pytest.raises(MetapriorError, match="name it"):
        labelled(column, column=True).export("spict")
    assert code(labelled(column, column=True).export("spict:K")) == code(FIXTURE.export("spict:K"))


def test_the_label_that_a_refusal_offers_is_accepted():
    for program, known in (("jabba", JABBA), ("spict", SPICT), ("ednajoint", (P10, PHI))):
        for parameter in known:
            year = ":2015" if parameter in SPICT_IN_A_YEAR else ""
            assert labelled(parameter.meaning).export(f"{program}:{parameter.name}{year}")


@pytest.mark.parametrize("seed", range(12))
def test_each_program_reads_back_the_priors_own_interval(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(3, 30), 10 ** rng.uniform(2, 5)
    forms = f"Beta({a}, {b})", f"Gamma({a}, {b})", f"LogStudentT({a}, {-np.log(b)}, 0.4)"
    prior = Prior(forms[seed % 3])
    median, cv = vectors(prior.export("jabba:K"))[0]
    mu, sigma, _ = vectors(prior.export("spict:q"))[0]
    readings = [
        stats.lognorm(np.log1p(cv**2) ** 0.5, scale=median),
        stats.lognorm(vectors(prior.export("jabba:r"))[0, 1], scale=median),
        stats.lognorm(sigma, scale=np.exp(mu)),
        stats.norm(*vectors(prior.export("spict:mu"))[0, :2]),
        as_ednajoint_reads(prior.export("ednajoint:p10")),
    ]
    for reading in readings:
        assert 0.9499 < np.ptp(prior.cdf(reading.interval(0.95))) < 0.97
        assert 0.4 < prior.cdf(reading.median()) < 0.62


@pytest.mark.parametrize(
    ("prior", "name", "scale"),
    [
        (Prior("Uniform(10, 25)"), None, "identity"),
        (Prior("Uniform(0.1, 0.3)"), None, "identity"),
        (Prior("Gamma(20, 4)").update(estimate=5, se=1), None, "identity"),
        (Prior("Gamma(20, 4)", link="log"), None, "log"),
        (Prior("Beta(2, 8)"), None, "logit"),
        (Prior("LogNormal(-0.5, 0.2)"), "treated", "log"),
    ],
)
def test_brms_gets_a_link_only_where_one_is_meant(prior, name, scale):
    assert f"on the {scale} scale" in remarks(prior.export("brms", name))


def test_rbest_gets_natural_units_unless_a_link_was_given():
    weights, means, _ = vectors(Prior("LogNormal(2.8, 0.1)").export("rbest")).T
    assert weights @ means == pytest.approx(Prior("LogNormal(2.8, 0.1)").mean(), rel=1e-3)
    assert vectors(Prior("LogNormal(2.8, 0.1)", link="log").export("rbest")).tolist() == [
        [1, 2.8, 0.1]
    ]


@pytest.mark.parametrize("nu", [1, 3, 8])
@pytest.mark.parametrize("weight", [0, 0.2])
def test_a_single_distribution_is_never_overconfident(long_t, nu, weight):
    prior = long_t("log", scale=0.1, nu=nu).robustify(weight, "LogNormal(-1, 1)")
    export = prior.export("spict")
    mu, sigma, _ = vectors(export)[0]
    held = np.ptp(prior.cdf(stats.lognorm(sigma, scale=np.exp(mu)).interval(0.95)))
    assert 0.9499 < held < 0.97
    assert "Approximation" in remarks(export)


def test_rbest_gets_one_family_and_the_vague_part_as_it_is(long_t):
    prior = long_t("logit", nu=8).robustify(0.2)
    weights, a, b = vectors(prior.export("rbest")).T
    assert "RBesT::mixbeta(" in prior.export("rbest")
    assert (weights[-1], a[-1], b[-1]) == (0.2, 1, 1)
    assert stats.beta.cdf(prior.ppf(LEVELS)[:, None], a, b) @ weights == pytest.approx(
        LEVELS, abs=3e-3
    )
    assert "log of the quantity" in remarks(FIXTURE.replace(link="log").export("rbest"))
    assert "mixgamma" in Prior("Exponential(2)").export("rbest")


@pytest.mark.parametrize("target", TARGETS)
def test_users_text_stays_in_comments(long_t, target):
    odd = 'x\nquit()\r*/ " \u2028 quit()'
    prior = long_t("logit", -4, quantity="probability" if target == "ednajoint" else "r")
    plain = prior.export(target)
    odd_one = prior.replace(quantity=f"{prior.quantity} of {odd}", units=odd.replace("/", ""))
    assert code(odd_one.export(target)) == code(plain)
    assert code(prior.replace(sources=Sources(odd)).export(target)) == code(plain)
    assert "Approximation" in remarks(plain)
    with pytest.raises(MetapriorError, match="valid code"):
        FIXTURE.export(target, "x; quit()")


def test_impossible_exports():
    with pytest.raises(MetapriorError, match="Did you mean 'stan'"):
        FIXTURE.export("stna")
    with pytest.raises(MetapriorError, match="positive quantity"):
        Prior("Normal(0, 1)").export("jabba")


@pytest.mark.parametrize("written", ["LogNormal(1, 0.5)", "Gamma(3, 2)", "StudentT(4, 1, 2)", None])
def test_scipy(long_t, written):
    prior = Prior(written) if written else long_t("logit").robustify()
    twin, x = prior.to_scipy(), prior.ppf(LEVELS)
    assert twin.cdf(x) == pytest.approx(LEVELS)
    assert twin.pdf(x) == pytest.approx(prior.pdf(x))
    assert twin.ppf(LEVELS) == pytest.approx(x)
    assert [twin.mean(), twin.std()] == pytest.approx([prior.mean(), prior.std()])
    assert stats.kstest(twin.rvs(300, random_state=1), prior.cdf).pvalue > 0.001
