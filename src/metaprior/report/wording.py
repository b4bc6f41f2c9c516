"""The report's prose and code: the prior's worth, a methods paragraph, and what to paste."""

from collections.abc import Iterator

import numpy as np

from metaprior import __version__
from metaprior.checks.check import Check
from metaprior.checks.findings import HINT_LEVEL, STUDY, about_hints, in_brief
from metaprior.checks.sensitivity import Sensitivity
from metaprior.common.errors import counted, listed
from metaprior.common.number_formats import figure, percent
from metaprior.formula import description
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.observations.shared_errors import SHARING
from metaprior.formula.relatedness import Phylogeny
from metaprior.formula.specification import Specification
from metaprior.formula.syntax_tree import argument, callee, common_text, quoted, walk
from metaprior.prediction.fitted import BaseFit
from metaprior.priors.distributions import text
from metaprior.priors.distributions.links import IDENTITY
from metaprior.priors.exports.writing import for_export, heading
from metaprior.priors.prior import Prior

DIGITS, ALL_DIGITS = 6, 17  # In code: for a prior near 0, and all that a float has.


def interval(prior: Prior, level: float) -> str:
    low, high = prior.interval(level)
    return f"{figure(low, high - low)} to {amount(prior, high)}"


def amount(prior: Prior, value: float) -> str:
    low, high = prior.interval(0.5)
    return f"{figure(value, high - low)} {prior.units or ''}".strip()


def methods(fit: BaseFit, where: str, prior: Prior, check: Check, sensitivity: Sensitivity) -> str:
    spec, studies = fit.model.spec, check.held_out[STUDY]
    scale = "" if spec.link is IDENTITY else f" on the {spec.link.name} scale"
    shape = "normally" if spec.heterogeneity == "normal" else f"as Student's t ({STUDENT_NU:g} df)"
    priors = [prior.statement(key) for key, prior in spec.priors.items()]
    engine = "numerical integration" if fit.method == "quadrature" else "the No-U-Turn sampler"
    sentences = [
        f"We derived a prior for {prior.quantity or 'the value'} from "
        f"{counted(spec.rows, 'earlier result')}, with a Bayesian hierarchical model "
        f"({spec.formula.text}) in which the studies' true values vary {shape}{scale}.",
        spec.response.methods,
    ]
    if spec.terms:
        sentences.append(f"The table had {description.pooled(spec)}.")
    if any(group.related for group in spec.groups):
        sentences.append(_about_tree(spec))
    target = f"a new study's true value {where}".strip()
    sentences += [
        f"The priors were {listed(priors, 12)}.",
        f"We fitted the model by {engine} in metaprior {__version__}, and took as our prior the "
        f"posterior predictive distribution of {target}.",
        f"Its median is {amount(prior, prior.median())} (95% interval {interval(prior, 0.95)}), "
        f"and it is worth {spec.response.worth(prior)}.",
    ]
    if studies.count:
        edge = ", with a count on the interval's edge taken as partly inside"
        sets, units = check.units[STUDY].count, f"{studies.count:,} studies"
        if sets < studies.count:
            units = f"{sets:,} independent sets of results"
        sentences.append(
            f"When each of {units} was left out in turn, the 95% predictive "
            f"interval from the others held {check.coverage:.0%} of the results"
            f"{edge if spec.response.discrete else ''}."
        )
    sentences += exchangeability(check)
    sentences.append(
        f"Under {len(sensitivity.table) - 1} other choices of priors, the largest move of the "
        f"median or an end of the interval was {percent(sensitivity.table['change'].max())} of the "
        f"interval's width{scale}."
    )
    if prior.sources.citations:
        sentences.append(f"The data are from: {'; '.join(prior.sources.citations)}")
    return " ".join(sentences)


def _about_tree(spec: Specification) -> str:
    if any(isinstance(group.related, Phylogeny) for group in spec.groups):
        return "The phylogenetic effects correlated as under Brownian motion along the tree."
    return "The phylogenetic effects had the given correlation matrix."


def exchangeability(check: Check) -> Iterator[str]:
    if check.findings:
        yield f"Checks of exchangeability found {in_brief(check.findings)}."
    if check.hints:
        yield about_hints(check.hints)
    signs = {test.candidate.column for test in check.tests if test.p < HINT_LEVEL}
    if idle := [column for column in check.tried if column not in signs]:
        yield f"Tests of whether the results depend on {listed(idle)} each had p ≥ {HINT_LEVEL}."


def _one_study(spec: Specification) -> str:
    """The left side for the new study, which has an error of its own and shares none."""
    left = common_text(spec.formula.left)
    calls = [node for node in walk(spec.formula.left) if callee(node) == "est"]
    for call in calls:
        shared = [argument(call, None, name) for name in SHARING]
        kept = [a for a in call.args if not any(getattr(a, "value", a) is s for s in shared if s)]
        left = left.replace(common_text(call), f"est({', '.join(map(common_text, kept))})")
    stated = any(argument(call, 1, "se", "var", "sd", "lower") for call in calls)
    response = spec.response
    calls_for_error = response.normal and not (response.alone or response.modelled.any())
    if calls_for_error and not stated:
        # The errors came as a covariance.
        value = common_text(argument(calls[0], 0, "y")) if calls else quoted(spec.response.quantity)
        left = f"est({value}, se)"
        return left if spec.link is IDENTITY else f"{spec.link.name}({left})"
    return left


def code(spec: Specification, prior: Prior) -> dict[str, str]:
    """By the program's name."""
    short, loss = for_export(prior)
    low, median, high = prior.distribution.ppf([0.25, 0.5, 0.75], spec.link)
    digits = int(np.clip(DIGITS + np.log10(1 + abs(median) / (high - low)), DIGITS, ALL_DIGITS))
    first, *others = text.written(short, digits).split(" + ")
    link = f", link={spec.link.name!r}" if spec.link.name in ("probit", "cloglog") else ""
    formula = f"{_one_study(spec)} ~ 1"
    bambi = [
        *heading("#", prior, loss, "new_data is a DataFrame that holds the new study."),
        "import metaprior as mp",
        "",
        "prior = mp.Prior(",
        f'    "{first}"',
        *(f'    " + {term}"' for term in others),
        ")",
        f"model = mp.informed_model({formula!r}, new_data, priors={{'Intercept': prior}}{link})",
        "idata = model.fit()",
    ]
    return {"Bambi": "\n".join(bambi), "Stan": prior.export("stan"), "JAGS": prior.export("jags")}
