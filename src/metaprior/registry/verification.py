"""Computing a saved prior again, from the studies and the priors that it records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError, counted, listed
from metaprior.formula.specification import Specification
from metaprior.formula.syntax_tree import callee, walk
from metaprior.inference.integration import importance
from metaprior.model import Fit, Model
from metaprior.prediction.fitted import with_priors
from metaprior.priors.prior import Prior
from metaprior.priors.replay import replay
from metaprior.priors.sources import Sources
from metaprior.registry.catalogue import Catalogue
from metaprior.registry.contents import Contents, History, differences, table_of
from metaprior.registry.selected_covariance import selected_covariance
from metaprior.tables.select import Where, select, still_selected

PROBABILITIES = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
EXACT, SAMPLED = 1e-3, 0.1
"""How far quantiles may move, as a share of the 95% interval's width on the link scale."""
OLD_REACH = 1_000
"""In SDs: about where the normals that stood for Student's t ended in metaprior 0.1."""

type Reader = Callable[[Catalogue, str, int | None], Contents]


@dataclass(frozen=True)
class Verdict:
    recomputed: Prior
    same_data: bool
    distance: float
    """The largest move of a quantile, as a share of the 95% interval's width."""
    tolerance: float
    false_records: tuple[str, ...] = ()
    """What the prior says of its studies that they do not bear out."""
    other_given: tuple[str, ...] = ()
    """Which of the tree and the covariance differ from the prior's, for the same studies."""
    mended: tuple[str, ...] = ()
    """Faults of the release that made the prior, which touch its model."""
    moved_defaults: tuple[str, ...] = ()
    """Today's defaults, where they are not those that the prior records."""
    by_default: Prior | None = None
    """What those give, unless that takes a sampler."""
    bundled: bool = False
    """Whether the studies are those that came with metaprior, and not the registry's own."""
    latest_revision: int | None = None
    added: tuple[str, ...] = ()
    """With `changed` and `retracted`: the selected studies that differ in the latest revision."""
    changed: tuple[str, ...] = ()
    retracted: tuple[str, ...] = ()

    @property
    def agrees(self) -> bool:
        return self.same_data and self.distance <= self.tolerance and not self.false_records


def verify(
    prior: Prior,
    registry: Catalogue,
    table: pd.DataFrame | None = None,
    read: Reader | None = None,
    *,
    where: Where | None = None,
    tree: object = None,
    covariance: object = None,
) -> Verdict:
    """Hold a prior against its revision in the registry, or against `table` if that is given.

    `where` selects from `table`. A `tree` takes the place of the one that the prior holds.
    """
    sources = prior.sources
    if sources.formula is None:
        raise MetapriorError("This prior was not predicted from studies, so it cannot be verified.")
    if sources.tree is not None and not sources.tree.endswith(";"):
        # Any other text would be taken for the name of a file.
        raise MetapriorError("This prior is damaged: its tree is not Newick text.")
    given = {"tree": sources.tree if tree is None else tree, "covariance": covariance}
    _require_given(sources, given)
    if table is not None:
        given["covariance"] = selected_covariance(covariance, table, where)
        return _compared(prior, _recorded_model(prior, select(table, where), given), from_file=True)
    if sources.collection is None:
        raise MetapriorError(
            "This prior names no collection: its studies came from a file, or were edited after "
            "they left the registry. Give those studies with --data FILE."
        )
    if read is None:
        histories = registry.candidates(sources.collection, sources.revision)
    else:
        then, now = (read(registry, sources.collection, at) for at in (sources.revision, None))
        histories = [History(then, now, bundled=False)]
    model, (then, now, bundled) = _own_history(prior, histories, given)
    lines = differences(_selection(then, sources), _selection(now, sources))
    ids: dict[str, Any] = {
        change: tuple(lines.loc[lines["change"] == change, "id"].unique())
        for change in ("added", "changed", "retracted")
    }
    verdict = _compared(prior, model, from_file=False)
    return replace(verdict, latest_revision=now.revision, bundled=bundled, **ids)


def _require_given(sources: Sources, given: Mapping[str, object]) -> None:
    for name, value in given.items():
        if value is None and name in dict(sources.given):
            raise MetapriorError(
                f"This prior rests on a {name} that was given as a matrix, which is not saved with "
                f"it. Give the same one with --{name} FILE."
            )
        if value is not None and name not in dict(sources.given):
            raise MetapriorError(f"This prior was made with no {name}. Leave out --{name}.")


def _own_history(
    prior: Prior, histories: list[History], given: Mapping[str, object]
) -> tuple[Model, History]:
    """An edited copy of a bundled collection has revisions of the same numbers. The data decide."""
    found, errors, where = [], [], dict(prior.sources.where)
    for history in histories:
        try:
            covariance = selected_covariance(given["covariance"], table_of(history.then), where)
            table = history.then.table(where)
            model = _recorded_model(prior, table, {**given, "covariance": covariance})
        except MetapriorError as error:
            errors.append(error)
            continue
        if _has_data_of(prior.sources, model.spec):
            return model, history
        found.append((model, history))
    if not found:
        raise errors[0]
    return found[0]


def _recorded_model(prior: Prior, table: pd.DataFrame, given: Mapping[str, Any]) -> Model:
    """With every prior as recorded, so that it does not matter if the defaults have moved."""
    sources: Any = prior.sources  # Model checks the text that came from the file.
    try:
        priors = dict(sources.priors)
        return Model(
            sources.formula,
            table,
            priors,
            sources.link,
            prior.units,
            sources.heterogeneity,
            **given,
        )
    except MetapriorError as error:
        if sources.tree and given["tree"] is sources.tree:
            raise MetapriorError(
                "Cannot compute this prior again from these studies, with its saved tree, which "
                f"has only the species that it was made from. {error}"
            ) from error
        if sources.first_format > 1:
            raise
        raise MetapriorError(
            f"Cannot compute this prior again. {error} The prior is from metaprior 0.1, which "
            "fitted some models that are now refused, as their results could be wrong."
        ) from error


def _predicted(model: Model, sources: Any) -> tuple[Fit, Prior]:
    fit = model.fit(sources.method or "auto", seed=0, progress=False)
    return fit, replay(fit.predict_prior(dict(sources.at)), sources.steps)


def _tolerance(fit: Fit) -> float:
    if fit.method == "nuts":
        return SAMPLED
    if fit.posterior.nodes.regular:
        return EXACT
    # Another release may have used other importance points, and each result has its own error.
    return 2 * max(importance.TOLERANCE, fit.error)


def _compared(prior: Prior, model: Model, *, from_file: bool) -> Verdict:
    sources = prior.sources
    fit, fresh = _predicted(model, sources)
    with np.errstate(all="ignore"):
        old, new = (fresh.scale.forward(each.ppf(PROBABILITIES)) for each in (prior, fresh))
        moves = np.where(old == new, 0, np.abs(old - new) / (new[-1] - new[0]))
    verdict = Verdict(
        fresh,
        same_data=_has_data_of(sources, model.spec),
        distance=float(np.nan_to_num(moves, nan=np.finfo(float).max).max()),
        tolerance=_tolerance(fit),
        false_records=_false_records(prior, fresh, from_file=from_file),
        other_given=_other_given(sources, fresh.sources),
    )
    if verdict.agrees:
        return _with_defaults(verdict, prior, model)
    return replace(verdict, mended=_mended_faults(sources, model, same_data=verdict.same_data))


def _other_given(saved: Sources, fresh: Sources) -> tuple[str, ...]:
    if saved.studies != fresh.studies:
        return ()
    return tuple(name for name, digest in saved.given if (name, digest) not in fresh.given)


def _false_records(prior: Prior, again: Prior, *, from_file: bool) -> tuple[str, ...]:
    saved, fresh, found = prior.sources, again.sources, []
    numbers = tuple(map(str, range(1, len(fresh.studies) + 1)))
    # A table with no ids names its rows by number, and may have been saved with ids or without.
    unnamed = from_file and numbers in (saved.studies, fresh.studies)
    if len(saved.studies) != len(fresh.studies):
        said = counted(len(saved.studies), "study", "studies")
        found.append(f"It lists {said}, but rests on {len(fresh.studies):,}.")
    elif saved.studies != fresh.studies and not unnamed:
        wrong = [a for a, b in zip(saved.studies, fresh.studies, strict=True) if a != b]
        found.append(f"Its list of studies is not theirs: see {listed(wrong)}.")
    if saved.citations != fresh.citations and not from_file:
        found.append("Its citations are not those of the collection.")
    if saved.held is not None and not np.isclose(saved.held, fresh.held or 0):
        found.append(f"It says that the studies held {saved.held:g} {again.observation_unit}.")
    if prior.observation_unit != again.observation_unit:
        found.append(f"It says that the studies counted {prior.observation_unit or 'nothing'}.")
    return tuple(found)


def _with_defaults(verdict: Verdict, prior: Prior, model: Model) -> Verdict:
    """Only another model, without the recorded defaults, can show what today's are."""
    sources = prior.sources
    if not sources.default_priors:
        return verdict
    chosen = {key: text for key, text in sources.priors if key not in sources.default_priors}
    try:
        today = with_priors(model, chosen)
    except MetapriorError as error:
        return replace(verdict, moved_defaults=(f"none ({error})",))
    recorded = {key: each.text() for key, each in model.spec.priors.items()}
    moved = tuple(
        each.statement(key)
        for key, each in today.spec.priors.items()
        if each.text() != recorded.get(key)
    )
    if not moved or sources.method == "nuts":
        return replace(verdict, moved_defaults=moved)
    by_default = _predicted(today, replace(sources, method=None))[1]
    return replace(verdict, moved_defaults=moved, by_default=by_default)


def _selection(contents: Contents, sources: Sources) -> Contents:
    keep = still_selected(table_of(contents), sources.where)
    return replace(contents, rows=list(compress(contents.rows, keep)))


def _has_data_of(sources: Sources, spec: Specification) -> bool:
    """Whether the model's studies are the prior's, as its own release hashed them."""
    forms = [spec]
    if sources.first_format == 1:
        several_rows = tuple(g for g in spec.groups if g.count < spec.rows)
        forms += [_without_rounding(spec), replace(spec, groups=several_rows)]
    return any(form.data_hash() == sources.data_hash for form in forms)


def _without_rounding(spec: Specification) -> Specification:
    return replace(spec, response=spec.response.without_rounding())


def _mended_faults(sources: Sources, model: Model, *, same_data: bool) -> tuple[str, ...]:
    """Why an old prior may no longer agree: the faults of its release that its model meets."""
    if sources.first_format > 1:
        return ()
    spec, found = model.spec, []
    if not same_data:
        notes = model.data.attrs.get("notes")
        return (f"It read some files wrongly. Now: {' '.join(notes)}",) if notes else ()
    if any(callee(node) in ("B", "binary") for node in walk(spec.formula.right)):
        found.append("B() gave a new study the first level's prior, whatever its own level.")
    recorded = dict(sources.priors)
    single_rows = [g for g in (*spec.groups, *spec.row_terms) if g.count == spec.rows]
    if recorded.get("tau") == "0.0" and any(g.key not in recorded for g in single_rows):
        found.append("tau = 0 also took out a term with one row a group, and so all heterogeneity.")
    if spec.data_hash() != sources.data_hash == _without_rounding(spec).data_hash():
        found.append("It took float noise between tied values for their spread.")
    if spec.reach > OLD_REACH:
        found.append("Under Student's t, a very wild study still set the spread.")
    mixtures = any(p.distribution and p.distribution.size > 1 for p in spec.priors.values())
    if sources.method == "nuts" and mixtures:
        found.append("Under a mixture prior, NUTS could settle in the wrong mode.")
    return tuple(found)
