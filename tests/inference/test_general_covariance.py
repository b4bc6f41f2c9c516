"""With the SDs fixed, every result has a closed form in the dense covariance of the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import metaprior as mp
from metaprior.inference.covariance.elimination import Pattern
from metaprior.prediction.leave_out import REWEIGHTED, leave_out, refit

TREE = "(((a:1,b:1):1,(c:0.5,d:2):0):1,((e:1,f:1,g:0.2):0.5):2,h:1):7;"
TIPS = list("abcdefgh")
SHARED = np.zeros((8, 8))
for clade, length in {"abcd": 1, "ab": 1, "efg": 2.5}.items():
    SHARED[np.ix_(*[[TIPS.index(tip) for tip in clade]] * 2)] += length
SHARED += np.diag([1, 1, 0.5, 2, 1, 1, 0.2, 1])
CORRELATION = SHARED / np.sqrt(np.outer(np.diag(SHARED), np.diag(SHARED)))
SDS = {"tau": 0.3, "tau_paper": 0.5, "tau_site": 0.4, "tau_x|site": 0.2, "tau_phylo": 0.7}
RIGHT = "x + (1|paper) + (1|site) + (0 + x|site) + (1|phylo(species))"


def studies(rows=40, seed=0):
    rng = np.random.default_rng(seed)
    table = {
        "paper": rng.integers(14, size=rows),
        "site": rng.integers(5, size=rows),
        "species": rng.choice(list("abcefh"), rows),
        "x": rng.normal(size=rows),
        "se": rng.uniform(0.2, 0.5, rows),
        "s": rng.uniform(0.05, 0.15, rows),
        "y": rng.normal(size=rows),
    }
    return pd.DataFrame(table).assign(control=lambda t: t["paper"] * 2 + t["site"] % 2)


def same(table, name):
    return np.equal.outer(*[table[name].to_numpy()] * 2)


def true_covariance(table):
    """Of the rows' true values, under Normal(0, 2) priors for the coefficients."""
    x, tips = table["x"].to_numpy(), [TIPS.index(tip) for tip in table["species"]]
    total = 4 * (1 + np.outer(x, x)) + SDS["tau"] ** 2 * np.eye(len(table))
    total += SDS["tau_paper"] ** 2 * same(table, "paper")
    total += (SDS["tau_site"] ** 2 + SDS["tau_x|site"] ** 2 * np.outer(x, x)) * same(table, "site")
    return total + SDS["tau_phylo"] ** 2 * CORRELATION[np.ix_(tips, tips)]


def errors(table, rho=0.0, control=False):
    se, s = table["se"].to_numpy(), table["s"].to_numpy()
    matrix = rho * np.outer(se, se) * same(table, "paper")
    if control:
        matrix = np.where(same(table, "control"), np.outer(s, s), matrix)
    np.fill_diagonal(matrix, se**2)
    return matrix


TABLE = studies()
FORMS = {
    "independent": ("est(y, se)", errors(TABLE), None),
    "within": ("est(y, se, within=paper, rho=0.6)", errors(TABLE, 0.6), None),
    "negative": ("est(y, se, within=paper, rho=-0.1)", errors(TABLE, -0.1), None),
    "control": ("est(y, se, control=control, control_se=s)", errors(TABLE, 0, True), None),
    "both": (
        "est(y, se, within=paper, rho=0.2, control=control, control_se=s)",
        errors(TABLE, 0.2, True),
        None,
    ),
    "matrix": ("est(y)", errors(TABLE, 0.5), np.asarray),
    "sparse": ("est(y, se)", errors(TABLE, 0.5), sparse.coo_matrix),
    "labelled": ("est(y)", errors(TABLE, 0.5), lambda v: pd.DataFrame(v).iloc[::-1]),
}


@pytest.fixture(scope="module", params=FORMS)
def case(request):
    left, sampling, form = FORMS[request.param]
    priors = SDS | {"Intercept": "Normal(0, 2)", "x": "Normal(0, 2)"}
    tree = pd.DataFrame(SHARED, TIPS, TIPS) if request.param == "labelled" else TREE
    model = mp.Model(
        f"{left} ~ {RIGHT}", TABLE, priors, tree=tree, covariance=form and form(sampling)
    )
    return model.fit("quadrature"), true_covariance(TABLE) + sampling


def test_evidence(case):
    fit, total = case
    expected = stats.multivariate_normal(cov=total).logpdf(TABLE["y"])
    assert fit.posterior.log_evidence == pytest.approx(expected, abs=1e-5)


def test_shrinkage(case):
    fit, total = case
    true = true_covariance(TABLE)
    gain, found = true @ np.linalg.inv(total), fit.shrinkage()
    assert found["mean"].to_numpy() == pytest.approx(gain @ TABLE["y"], abs=1e-6)
    assert found["sd"].to_numpy() == pytest.approx(np.sqrt(np.diag(true - gain @ true)), abs=1e-6)
    assert found["se"].to_numpy() == pytest.approx(TABLE["se"])


def test_draws_of_the_true_values(case):
    fit, _ = case
    theta, exact = fit.to_arviz()["posterior"]["theta"].values.reshape(4000, -1), fit.shrinkage()
    assert theta.mean(axis=0) == pytest.approx(exact["mean"], abs=0.03)
    assert theta.std(axis=0) == pytest.approx(exact["sd"], rel=0.06)


def test_new_rows_with_old_groups_new_groups_and_tips_without_a_study(case):
    fit, total = case
    new = pd.DataFrame(
        {
            "paper": [1, 99, 99, 2],
            "site": [0, 1, 77, 4],
            "species": list("adgd"),
            "x": [1, -1, 0.5, 2],
        }
    )
    both, old = true_covariance(pd.concat([TABLE, new])), len(TABLE)
    gain = both[old:, :old] @ np.linalg.inv(total)
    mean, cov = gain @ TABLE["y"], both[old:, old:] - gain @ both[:old, old:]
    asked = new.assign(paper=[1, mp.new("p"), mp.new("p"), 2], site=[0, 1, None, 4])
    priors = fit.predict_priors(asked)
    assert [prior.mean() for prior in priors] == pytest.approx(mean, abs=1e-6)
    assert [prior.std() for prior in priors] == pytest.approx(np.sqrt(np.diag(cov)), abs=1e-6)
    assert np.cov(priors.rvs(10_000, 1).T) == pytest.approx(cov, abs=0.04)


@pytest.mark.parametrize("name", [None, "paper", "species"])
def test_leaving_out(case, name):
    fit, total = case
    codes = pd.factorize(TABLE[name])[0] if name else np.arange(len(TABLE))
    held, y = leave_out(fit.posterior, codes), TABLE["y"].to_numpy()
    assert (held.method == REWEIGHTED).all()
    for unit in range(codes.max() + 1):
        out, rest = codes == unit, codes != unit
        gain = total[np.ix_(out, rest)] @ np.linalg.inv(total[np.ix_(rest, rest)])
        sd = np.sqrt(np.diag(total[np.ix_(out, out)] - gain @ total[np.ix_(rest, out)]))
        expected = stats.norm.logpdf(y[out], gain @ y[rest], sd)
        assert held.log_density[out] == pytest.approx(expected, abs=1e-5)


def test_a_refit_leaves_out_the_same(case):
    fit, _ = case
    codes = pd.factorize(TABLE["paper"])[0]
    held, (scores, prior) = leave_out(fit.posterior, codes), refit(fit.posterior, codes == 0)
    assert scores[0] == pytest.approx(held.log_density[codes == 0], abs=1e-5)
    assert prior == pytest.approx(held.prior[0], abs=1e-3)


@pytest.mark.parametrize(("size", "density"), [(1, 0), (30, 0.05), (120, 0.02), (60, 0.5)])
def test_elimination_matches_dense_algebra(size, density):
    rng = np.random.default_rng(size)
    first, second = np.nonzero(np.tril(rng.random((size, size)) < density, -1))
    dense = np.zeros((3, size, size))
    dense[:, first, second] = rng.normal(size=(3, len(first)))
    dense += dense.mT
    dense += np.eye(size) * (np.abs(dense).sum(axis=2, keepdims=True) + 0.1)
    rows, columns = (
        np.append(first, range(size)).astype(int),
        np.append(second, range(size)).astype(int),
    )
    pattern, b = Pattern.of(size, first, second), rng.normal(size=(size, 2, 3))
    entries = np.zeros((pattern.count, 3))
    entries[pattern.entries(rows, columns)] = dense[:, rows, columns].T
    factors, inverse = pattern.factorised(entries), np.linalg.inv(dense)
    forwarded = factors.forward(b.copy())
    form, log_det = factors.form(forwarded)
    assert form == pytest.approx(b.T @ inverse @ b.T.mT)
    assert log_det == pytest.approx(np.linalg.slogdet(dense)[1])
    assert pytest.approx(b.T @ inverse) == factors.solved(forwarded).T
    assert (
        pytest.approx(inverse[:, rows, columns])
        == factors.inverse[pattern.entries(rows, columns)].T
    )


def test_the_order_of_rows_and_the_units_change_nothing():
    formula = "est(y, se, within=paper, rho=0.5) ~ 1 + (1|paper) + (1|phylo(species))"
    other = TABLE.iloc[::-1].assign(y=lambda t: 1e6 * t["y"] + 1e9, se=lambda t: 1e6 * t["se"])
    one, two = (
        mp.Model(formula, t, tree=TREE).fit().predict_prior({"species": "d"})
        for t in (TABLE, other)
    )
    assert (np.array(two.interval()) - 1e9) / 1e6 == pytest.approx(one.interval(), abs=1e-4)


@pytest.mark.sampling
@pytest.mark.parametrize("left", ["est(y)", "p(events, 30)"])
def test_the_bambi_form_agrees(left):
    """Crossed groups, a slope and a tree; with a covariance, or with counts."""
    table = TABLE.assign(events=np.round(4 * np.abs(TABLE["y"])))
    priors = {key: f"HalfNormal({sd})" for key, sd in SDS.items()}
    covariance = errors(TABLE, 0.5) if left == "est(y)" else None
    model = mp.Model(f"{left} ~ {RIGHT}", table, priors, tree=TREE, covariance=covariance)
    exact, sampled = model.fit("quadrature"), model.fit("nuts", seed=1, progress=False)
    for at in ({"x": 0}, {"x": 1, "species": "d", "site": 2}, {"x": 1, "species": "a", "paper": 1}):
        ours, theirs = (
            fit.predict_prior(at).distribution.ppf([0.025, 0.5, 0.975], model.spec.link)
            for fit in (exact, sampled)
        )
        assert theirs == pytest.approx(ours, abs=0.04 * np.ptp(ours))
