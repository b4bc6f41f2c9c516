"""A predicted prior, for a reader and for a program."""

import textwrap
from dataclasses import asdict
from typing import Any

import numpy as np

from metaprior.checks.check import Check, is_cheap
from metaprior.common.errors import counted
from metaprior.common.number_formats import figure
from metaprior.formula import description
from metaprior.formula.tips import tip_key
from metaprior.model import Fit
from metaprior.prediction.marginals import sd_quantiles
from metaprior.priors.distributions.links import IDENTITY, LOG, LOGIT
from metaprior.priors.prior import Prior
from metaprior.tables.labels import folded

QUANTILES = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
SD_QUANTILES = ("0.025", "0.5", "0.975")
WIDTH = 100
"""That of a usual terminal."""


def as_object(fit: Fit, prior: Prior) -> dict[str, Any]:
    spec, sources = fit.model.spec, prior.sources
    quantiles = map(_number, prior.ppf(QUANTILES))
    sds = {key: sd_quantiles(fit.posterior, key).tolist() for key in spec.sds}
    check = _check_or_excuse(fit)
    if isinstance(check, str):
        checked = {"ran": False, "verdict": check, "findings": [], "hints": {}}
    else:
        found = [asdict(finding) for finding in check.findings]
        checked = {"ran": True, "verdict": check.verdict, "findings": found, "hints": check.hints}
    return {
        "studies": spec.rows,
        "groups": {group.name: group.count for group in (*spec.groups, *spec.row_terms)},
        "independent_errors": int(spec.independent_units.max()) + 1,
        "given": [name for name, _ in sources.given],
        "quantiles": dict(zip(map(str, QUANTILES), quantiles, strict=True)),
        "mean": _number(prior.mean()),
        "sd": _number(prior.std()),
        "quantity": prior.quantity,
        "units": prior.units,
        "link": prior.link,
        "formula": sources.formula,
        "at": dict(sources.at),
        "priors": {key: hyperprior.text() for key, hyperprior in spec.priors.items()},
        "spread": {key: dict(zip(SD_QUANTILES, sd, strict=True)) for key, sd in sds.items()},
        "method": fit.method,
        "reason": fit.reason,
        "numerical_error": fit.error,
        "collection": sources.collection,
        "revision": sources.revision,
        "citations": sources.citations,
        "notes": prior.notes,
        "check": checked,
    }


def as_text(fit: Fit, prior: Prior, basis: list[str]) -> str:
    spec, sources, quantiles = fit.model.spec, prior.sources, prior.ppf(QUANTILES)
    shown = [figure(value, quantiles[4] - quantiles[2]) for value in quantiles]
    units = f" {prior.units}" if prior.units else ""
    at = "".join(f", {name} = {value}" for name, value in sources.at)
    priors = "; ".join(
        p.statement(key) + (" (default)" if p.reason else "") for key, p in spec.priors.items()
    )
    given = "".join(f", with the given {name}" for name, _ in sources.given)
    sections = {
        "Basis": [*basis, *_place_in_tree(fit, prior)],
        "Pooled": [f"{description.pooled(spec)}{sources.origin(', from')}."],
        "Spread": [_spread(fit, key, units) for key in spec.sds],
        "Assumes": [
            description.assumption(spec),
            f"Model: {sources.formula}{given}",
            f"Priors: {priors}",
        ],
        "Checks": _check_text(_check_or_excuse(fit)),
        "Method": [fit.engine],
        "Cite": list(sources.citations),
    }
    heading = f"Prior for {prior.quantity or 'the value'} in the next study{at}"
    lines = [textwrap.fill(heading, WIDTH, subsequent_indent="  "), ""]
    lines.append(f"  median        {shown[3]}{units}")
    for level, low, high in ((50, 2, 4), (80, 1, 5), (95, 0, 6)):
        lines.append(f"  {level}% interval  {shown[low]} to {shown[high]}{units}")
    lines.append("")
    for heading, paragraphs in sections.items():
        for paragraph in paragraphs:
            wrapper = textwrap.TextWrapper(WIDTH, f"{heading:9}", subsequent_indent=" " * 11)
            lines.append(wrapper.fill(paragraph))
            heading = ""
    return "\n".join(lines)


def _place_in_tree(fit: Fit, prior: Prior) -> list[str]:
    related = fit.provenance.related
    if related is None:
        return []
    column = related.level
    label = next((v for name, v in prior.sources.at if folded(name) == folded(column)), None)
    if label is None:
        return [f"Unless --at {column}=NAME names a tip, the new study is unrelated to these."]
    species = related.factors[column]
    rows = sum(tip_key(species.levels[code]) == tip_key(label) for code in species.codes)
    if rows:
        return [f"{counted(rows, 'row')} of {label}, and the other studies by way of the tree."]
    return [f"No study is of {label}, so its prior comes from its relatives in the tree."]


def findings(fit: Fit) -> list[str]:
    """What a cheap check finds, for notes beside a prior that is printed as code."""
    check = _check_or_excuse(fit)
    return [] if isinstance(check, str) else [finding.message for finding in check.findings]


def _check_or_excuse(fit: Fit) -> Check | str:
    """The check, or else why there is none."""
    try:
        if is_cheap(fit):
            return fit.check()
    except Exception as error:  # Nobody asked for the check, so no fault in it may cost the prior.
        return f"The checks failed, which does not affect the prior: {error}"
    return "Not run, as they are slow for this model. --report FILE.html runs them."


def _check_text(check: Check | str) -> list[str]:
    if isinstance(check, str):
        return [check]
    paragraphs = [f"{check.verdict} {check.caution or ''}".strip()]
    for finding in check.findings:
        # A formula to paste starts a line of its own.
        paragraphs += finding.message.replace(" Try ", "\nTry ").splitlines()
    return paragraphs


def _spread(fit: Fit, key: str, units: str) -> str:
    spec = fit.model.spec
    low, median, high = sd_quantiles(fit.posterior, key)
    rows = "rows" if spec.groups else "studies"
    between = {"tau": f"between {rows}", "sigma": "of the missing errors"}
    what = between.get(key)
    scale = units if spec.link is IDENTITY else f" on the {spec.link.name} scale"
    group = next((group for group in spec.groups if group.key == key), None)
    if group:
        what = f"{'along the tree of' if group.related else 'between groups by'} {group.level}"
    if group and group.slope:
        moderator = group.name.rpartition("|")[0]
        what, scale = f"of the slope of {moderator} {what}", f"{scale} per unit"
    interval = f"95% interval {figure(low)} to {figure(high)}"
    if spec.sds[key].fixed is not None:
        interval = "fixed"
    factor = f", a factor of {figure(np.exp(median))}" if spec.link in (LOG, LOGIT) else ""
    odds = " in the odds" if spec.link is LOGIT else ""
    return f"SD {what} ({key}): {figure(median)}{scale}{factor}{odds} ({interval})."


def _number(value: float) -> float | None:
    """JSON has no infinity."""
    return float(value) if np.isfinite(value) else None
