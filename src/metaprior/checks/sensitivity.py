"""`Fit.sensitivity`: the new study's prior under other priors for the hyperparameters."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from metaprior.common.display import Displayed, Part
from metaprior.common.errors import ConvergenceError, MetapriorError
from metaprior.common.number_formats import figure
from metaprior.formula.specification import Specification
from metaprior.inference.locations import typical_row
from metaprior.inference.methods import infer
from metaprior.inference.posterior import Posterior
from metaprior.inference.reweighting.other_priors import reweighted
from metaprior.inference.true_value import REPORTED, predict
from metaprior.prediction.fitted import BaseFit, BaseModel, with_priors
from metaprior.prediction.leave_out import quickest
from metaprior.prediction.marginals import COLUMNS, sd_quantiles
from metaprior.prediction.new_study import At, described, prior_at
from metaprior.priors.distributions import text
from metaprior.priors.migration import CENTRED_INTERCEPT
from metaprior.priors.prior import Prior

type Choice = Mapping[str, object]
type Choices = Sequence[object] | Mapping[str, object]

FITTED = "as fitted"
SMALL, LARGE = 0.1, 0.25
"""Changes of a quantile, as shares of the 95% interval's width."""
SD_CHOICES = {
    "tight tau": ("HalfNormal", 0.75),
    "broad tau": ("HalfNormal", 3.0),
    "heavy-tailed tau": ("HalfCauchy", 1.0),
}
"""Each family's scale, as a multiple of an SD's median: about as far as analysts differ."""


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Displayed):
    """What `Fit.sensitivity` found. Print it for the verdict and the table.

    Examples:
        >>> mp.Registry().model("eight-schools").fit().sensitivity().table.index.tolist()
        ['as fitted', 'tight tau', 'broad tau', 'heavy-tailed tau', 'lower mean', 'higher mean']
    """

    table: pd.DataFrame
    """A row for each choice: its priors, the new study's quantiles, and `change`, the largest
    move of one of them as a share of the fitted 95% interval's width on the link scale."""
    priors: Mapping[str, Prior]
    """The new study's prior under each choice."""
    where: str
    notes: tuple[str, ...]

    @property
    def driver(self) -> Literal["data", "both", "prior"]:
        """What sets the result: "data" if every change is under 10%, "prior" from 25%."""
        change = self.table["change"].max()
        if change < SMALL:
            return "data"
        return "both" if change < LARGE else "prior"

    @property
    def verdict(self) -> str:
        """What drives the prior, and which choice moves it most."""
        name = self.table["change"].idxmax()
        change, low, high = self.table.loc[name, ["change", "2.5%", "97.5%"]]
        link = self.priors[FITTED].link
        scale = "" if link == "identity" else f" on the {link} scale"
        if self.driver == "data":
            return (
                "The data drive this prior: no other choice moves its median or an end of its 95% "
                f"interval by more than {max(change, 0.01):.0%} of that interval's width{scale}."
            )
        effect = (
            f"With '{name}' the 95% interval is {figure(low, high - low)} to "
            f"{figure(high, high - low)}, a move of {change:.0%} of the fitted one's width{scale}."
        )
        if self.driver == "both":
            return f"The data and the model's priors both shape this prior. {effect}"
        return (
            f"The model's priors drive this prior, since the studies say too little. {effect} "
            "Choose them from what is known in your field, and report this table."
        )

    def _parts(self) -> list[Part]:
        title = f"Sensitivity of the prior for a new study {self.where}".strip()
        shown = self.table.assign(change=self.table["change"].map("{:.0%}".format))
        return [title, self.verdict, shown, *self.notes]


def try_priors(fit: BaseFit, priors: Choices | None = None, at: At = None) -> Sensitivity:
    model, link = fit.model, fit.model.spec.link
    base = quickest(fit.posterior)
    results, texts, notes = {FITTED: prior_at(fit, at)}, [""], []
    for name, choice in (
        _reasonable_choices(fit) if priors is None else _named_choices(priors)
    ).items():
        other = with_priors(model, {} if choice is None else _merged(model, choice))
        try:
            refit = _refitted(base, other)
        except ConvergenceError as error:
            notes.append(f"'{name}' is left out: {error}")
            continue
        texts.append(_differences(other.spec, model.spec))
        results[name] = prior_at(refit, at)
    if len(results) == 1:
        raise ConvergenceError(f"No other choice of priors could be fitted. {' '.join(notes)}")
    quantiles = np.array([prior.distribution.ppf(REPORTED, link) for prior in results.values()])
    table = pd.DataFrame(link.inverse(quantiles), list(results), list(COLUMNS[2:]))
    table["change"] = np.abs(quantiles - quantiles[0]).max(axis=1) / np.ptp(quantiles[0])
    table["priors"] = texts
    return Sensitivity(table, results, described(model.spec, at), tuple(notes))


def _reasonable_choices(fit: BaseFit) -> dict[str, Choice | None]:
    """Priors that another analyst might have chosen. None stands for the defaults."""
    spec, posterior = fit.model.spec, fit.posterior
    choices: dict[str, Choice | None] = {}
    defaults = spec.sds
    if fit.model.priors:
        with suppress(MetapriorError):
            defaults = with_priors(fit.model, {}).spec.sds
            choices["default priors"] = None
    scales = {}
    for key in spec.sds.keys() - {"sigma"}:
        fitted = spec.sds[key]
        usual = defaults.get(key, fitted).distribution
        median = float(usual.ppf(0.5)) if usual and usual.proper else 0.0
        # No one would choose a prior that the studies contradict.
        scales[fitted.key or key] = max(median, float(sd_quantiles(posterior, key)[1]))
    for name, (family, factor) in SD_CHOICES.items():
        priors = {key: f"{family}({factor * s:.2g})" for key, s in sorted(scales.items()) if s > 0}
        if priors:
            choices[name] = priors
    return choices | dict(_other_means(fit))


def _other_means(fit: BaseFit) -> Iterator[tuple[str, Choice]]:
    """Priors for the studies' mean level; or for `Intercept`, if that is what the user gave one."""
    spec, key = fit.model.spec, "Intercept"
    if spec.design.columns == (key,) or key in fit.model.priors:
        row = np.array([spec.design.columns]) == key
    else:
        key = CENTRED_INTERCEPT
        try:
            centred = with_priors(fit.model, {**fit.model.priors, key: "Normal(0, 1)"}).spec
        except MetapriorError:  # The formula, or the user's priors, leave no level free.
            return
        row = centred.prior_rows[[prior.key == key for prior in centred.coefficients]]
    target = replace(typical_row(spec), x=row.astype(float), offset=np.zeros(1))
    low, median, high = predict(fit.posterior, target).quantiles(REPORTED)[0]
    half = (high - low) / 2
    for name, centre in (("lower mean", median - half), ("higher mean", median + half)):
        yield name, {key: f"Normal({figure(centre, half)}, {half:.2g})"}


def _listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


def _named_choices(priors: Choices) -> dict[str, Choice | None]:
    """From a list of choices, a dict of named choices, or a dict of lists by prior's key."""
    pairs: list[tuple[str | None, object]]
    if not isinstance(priors, Mapping):
        pairs = [(None, each) for each in _listed(priors)]
    elif priors and not any(isinstance(v, Mapping | list | tuple) for v in priors.values()):
        pairs = [(None, priors)]
    else:
        each = [(key, value) for key, values in priors.items() for value in _listed(values)]
        pairs = [(key, v) if isinstance(v, Mapping) else (None, {key: v}) for key, v in each]
    choices: dict[str, Choice | None] = {}
    for name, value in pairs:
        choice = value if isinstance(value, Mapping) else {"tau": value}
        label = str(name or "; ".join(f"{key}: {_as_text(prior)}" for key, prior in choice.items()))
        if label in (*choices, FITTED):
            label += f" ({len(choices) + 1})"
        choices[label] = choice
    if not choices:
        raise MetapriorError("Give some priors to try, such as ['HalfNormal(0.5)'] for tau.")
    return choices


def _as_text(prior: object) -> str:
    return text.described(prior.distribution) if isinstance(prior, Prior) else str(prior)


def _merged(model: BaseModel, choice: Choice) -> Choice:
    """The user's own priors, less those that the choice replaces under any of their names."""
    spec, replaced = model.spec, set(map(_bare_key, choice))
    same = {"tau", *(term.key for term in spec.row_terms)}
    if replaced & same:
        replaced |= same
    terms = zip(spec.design.columns, spec.design.terms, strict=True)
    replaced |= {column for column, term in terms if term in choice}
    kept = {key: value for key, value in model.priors.items() if _bare_key(key) not in replaced}
    return kept | dict(choice)


def _bare_key(key: str) -> str:
    return str(key).removeprefix("centred ").removeprefix("standardised ")


def _differences(spec: Specification, fitted: Specification) -> str:
    old = {key: prior.text() for key, prior in fitted.priors.items()}
    return "; ".join(
        prior.statement(key) for key, prior in spec.priors.items() if prior.text() != old.get(key)
    )


def _refitted(base: Posterior, model: BaseModel) -> BaseFit:
    """NUTS's draws are reweighted instead, wherever that can be trusted."""
    if base.by_nuts and (posterior := reweighted(base, model.spec)):
        return BaseFit(model, posterior, "nuts", "its draws were reweighted")
    return BaseFit(model, *infer(model.spec, seed=0))
