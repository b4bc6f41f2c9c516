"""Moments, quantiles, effective sample sizes and updates, against RBesT 1.9-0's values."""

from collections import namedtuple

import pytest

from metaprior import MetapriorError, Prior

Case = namedtuple("Case", "prior sigma mean sd quantiles elir moment data posterior")
# fmt: off
CASES = {
    "beta1": Case(
        "Beta(4, 16)",
        None, 0.2, 0.087287156094397,
        [0.0605245377092899, 0.189885182759176, 0.395784551266674],
        19.9999999997293, 20, {"events": 9, "n": 20},
        "Beta(13, 27)",
    ),
    "beta2": Case(
        "0.6*Beta(19, 58) + 0.4*Beta(3.5, 9.5)",
        None, 0.255744255744256, 0.0846894221921444,
        [0.104117090063576, 0.24721261975791, 0.467784253632395],
        35.7494627939021, 25.5380949399233, {"events": 9, "n": 20},
        "0.466322050342833*Beta(28, 69) "
        "+ 0.533677949657168*Beta(12.5, 20.5)",
    ),
    "beta_a_below_1": Case(
        "0.7*Beta(2, 60) + 0.3*Beta(0.8, 10)",
        None, 0.0448028673835125, 0.0495762281733319,
        [0.00261065435642293, 0.0304478800520541, 0.192394920458975],
        None, 16.4121281920666, {"events": 9, "n": 20},
        "0.00282177361508477*Beta(11, 71) "
        "+ 0.997178226384915*Beta(9.8, 21)",
    ),
    "gamma1": Case(
        "Gamma(20, 4)",
        None, 5, 1.11803398874989,
        [3.05412989635099, 4.91691810582642, 7.4177133928964],
        3.99999999999936, 4, {"events": 72, "exposure": 10},
        "Gamma(92, 14)",
    ),
    "gamma2": Case(
        "0.7*Gamma(20, 4) + 0.3*Gamma(4, 0.8)",
        None, 5, 1.6583123951777,
        [2.03398092582404, 4.86364854947424, 8.82589651822341],
        2.28982004973446, 1.81818181818182, {"events": 72, "exposure": 10},
        "0.677643520509583*Gamma(92, 14) "
        "+ 0.322356479490417*Gamma(76, 10.8)",
    ),
    "norm1": Case(
        "Normal(0, 0.5)",
        2, 0, 0.5,
        [-0.979981992270027, 0, 0.979981992270027],
        15.9999999904995, 16, {"estimate": 0.8, "se": 0.4},
        "Normal(0.48780487804878, 0.312347523777212)",
    ),
    "norm2": Case(
        "0.7*Normal(-0.7, 0.4) + 0.3*Normal(-0.6, 1)",
        2, -0.67, 0.643506021727847,
        [-1.99243962551941, -0.685378237349527, 0.7845642499372],
        13.9817137672187, 9.65950253561942, {"estimate": 0.8, "se": 0.4},
        "0.235129086900273*Normal(0.0500000000000001, 0.282842712474619) "
        "+ 0.764870913099727*Normal(0.606896551724138, 0.371390676354104)",
    ),
    "beta2_robust": Case(
        "0.48*Beta(19, 58) + 0.32*Beta(3.5, 9.5) + 0.2*Beta(1, 1)",
        None, 0.304595404595405, 0.178746312487745,
        [0.0793755051465635, 0.257248709147194, 0.875000397182951],
        24.9537553616372, 5.62959076567433, {"events": 9, "n": 20},
        "0.364775630166148*Beta(28, 69) "
        "+ 0.41746408999714*Beta(12.5, 20.5) "
        "+ 0.217760279836712*Beta(10, 12)",
    ),
    "gamma2_robust": Case(
        "0.56*Gamma(20, 4) + 0.24*Gamma(4, 0.8) + 0.2*Gamma(5, 1)",
        None, 5, 1.78885438199983,
        [1.89386940784509, 4.83827215572896, 9.25381365994356],
        1.87345963195156, 1.5625, {"events": 72, "exposure": 10},
        "0.529046175464108*Gamma(92, 14) "
        "+ 0.251668403000789*Gamma(76, 10.8) "
        "+ 0.219285421535103*Gamma(77, 11)",
    ),
    "norm2_robust": Case(
        "0.56*Normal(-0.7, 0.4) + 0.24*Normal(-0.6, 1) + 0.2*Normal(0, 2)",
        2, -0.536, 1.09686097569382,
        [-2.59406524762087, -0.646488247321592, 2.32114852256189],
        9.86384895738714, 3.32473335638482, {"estimate": 0.8, "se": 0.4},
        "0.136274012994282*Normal(0.0500000000000001, 0.282842712474619) "
        "+ 0.443297042168624*Normal(0.606896551724138, 0.371390676354104) "
        "+ 0.420428944837095*Normal(0.769230769230769, 0.392232270276368)",
    ),
}
# fmt: on
each = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def table(prior):
    parts = prior.distribution.parts
    rows = (row for part in parts for row in zip(part.weights, *part.parameters, strict=True))
    return [value for row in rows for value in row]


@each
def test_summaries(case):
    prior = Prior(case.prior)
    assert [prior.mean(), prior.std()] == pytest.approx([case.mean, case.sd], rel=1e-9)
    assert prior.ppf([0.025, 0.5, 0.975]) == pytest.approx(case.quantiles, rel=1e-6)


@each
def test_effective_sample_sizes(case):
    prior = Prior(case.prior)
    assert prior.effective_sample_size("moment", case.sigma) == pytest.approx(case.moment, rel=1e-9)
    if case.elir is None:
        with pytest.raises(MetapriorError, match="diverges"):
            prior.effective_sample_size("elir")
    else:
        assert prior.effective_sample_size("elir", case.sigma) == pytest.approx(case.elir, rel=1e-7)


@each
def test_updates(case):
    after = Prior(case.prior).update(**case.data)
    assert table(after) == pytest.approx(table(Prior(case.posterior)), rel=1e-9)


@pytest.mark.parametrize("name", ["beta2", "gamma2", "norm2"])
def test_robust_mixtures(name):
    robust = Prior(CASES[name].prior).robustify(0.2, "Normal(0, 2)" if name == "norm2" else None)
    assert table(robust) == pytest.approx(table(Prior(CASES[f"{name}_robust"].prior)))


@each
def test_approximations_keep_the_interval(case):
    low, _, high = case.quantiles
    for family in ["Normal", "StudentT"] + ["LogNormal", "Gamma"] * (case.sigma is None):
        short = Prior(case.prior).approximate(family)
        assert short.interval() == pytest.approx((low, high), abs=0.01 * (high - low))
