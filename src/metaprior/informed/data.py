"""The Bambi model of a new study before it has priors: its table checked, and its scale known."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from inspect import signature
from io import StringIO
from typing import Any

import bambi
import numpy as np
import pandas as pd
from scipy import special

from metaprior.bridge.families import (
    RESPONSE,
    Reported,
    keep_axis_of_rows,
    reported,
    response_columns,
    use_log_odds,
)
from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula.observations.left_sides import LEFT_SIDES, read_response
from metaprior.formula.observations.shared_errors import SHARING
from metaprior.formula.syntax import parse, syntax_tree
from metaprior.formula.syntax_tree import (
    FACTORS,
    Node,
    argument,
    callee,
    column_of,
    columns_in,
    is_operator,
    namespace,
    walk,
)
from metaprior.informed.fit import InformedModel
from metaprior.priors.distributions.links import IDENTITY, LINKS, LOG, LOGIT, Link
from metaprior.tables.cell_checks import refuse_rows, require_filled
from metaprior.tables.labels import column_named, folded, levels_of
from metaprior.tables.numbers import mostly_numbers, numbers_in

PROPORTIONS = ("p", "prop", "proportion")
"""The left sides that Bambi has too. Its own are used, so that the family may be chosen."""
LOG_FAMILIES = ("lognormal", "hurdle_lognormal")
"""Their link is the identity, but their mean is that of the response's logarithm."""
_LABELLED = ("bernoulli", "categorical", "cumulative", "sratio")
_TRANSFORMS = {"log": LOG, "np.log": LOG, "logit": LOGIT}
_LOCKED = {
    "auto_scale": "would change what the priors mean",
    "center_predictors": "would move the prior for Intercept to the moderators' means",
    "dropna": "would lose rows unseen: take them out of the table yourself",
}


def without_priors(
    formula: str | bambi.Formula,
    data: pd.DataFrame,
    family: Any,
    link: str | None,
    options: dict[str, Any],
) -> InformedModel:
    for name, harm in _LOCKED.items():
        if options.get(name):
            raise MetapriorError(f"{name}=True {harm}.")
    formula = formula if isinstance(formula, bambi.Formula) else bambi.Formula(formula)
    left = _left(formula.main)
    _refuse_correlated(syntax_tree(formula.main), options)
    if unknown := sorted(options.keys() - signature(bambi.Model).parameters.keys()):
        raise MetapriorError(
            f"Neither informed_model nor bambi.Model takes {unknown[0]}=. How a pilot is carried, "
            "as with levels=, rename= or robust=, is said to mp.from_pilot."
        )
    options = options | dict.fromkeys(_LOCKED, False)
    if len(data) == 0:
        raise MetapriorError("The table has no rows.")
    inner = left.args[0] if callee(left) in _TRANSFORMS and left.args else left
    if callee(inner) in LEFT_SIDES.keys() - {*PROPORTIONS, *_TRANSFORMS}:
        if family not in (None, LEFT_SIDES[str(callee(inner))].bambi_families[0]):
            raise MetapriorError(f"{callee(inner)}(...) sets the likelihood. Leave out family=.")
        before, _, after = formula.main.partition("~")
        own = parse(before + "~ 1")
        response = read_response(own, data, link)
        formula = bambi.Formula(f"{RESPONSE} ~{after}", *formula.additionals)
        data = data.assign(**response_columns(response))
        model = _built(formula, data, Reported(own, response), None, options)
        model.set_alias({RESPONSE: "reported"})
        return model
    family = family or ("binomial" if callee(left) in PROPORTIONS else "gaussian")
    if family in ("binomial", "beta_binomial") and callee(left) not in PROPORTIONS:
        raise MetapriorError(
            f"family={family!r} takes counts, written p(events, n). For one row a subject, with 0 "
            "or 1, use family='bernoulli'."
        )
    model = _built(formula, data, family, link, options)
    if link_of(model) == "cloglog" and model.family.name in ("bernoulli", "binomial"):
        use_log_odds(model.family)
    if len(data) == 1:
        keep_axis_of_rows(model)
    _require_possible(model)
    return model


def left_side(model: bambi.Model) -> Node:
    """The left side of the formula, as the user wrote it."""
    family = model.family
    return family.formula.left if isinstance(family, Reported) else _left(model.formula.main)


def parent_of(model: bambi.Model) -> Any:
    """The part of the model that its main formula describes."""
    return model.parameters[model.family.likelihood.parent]


def link_of(model: bambi.Model) -> str:
    return model.family.link[model.family.likelihood.parent].name


def scale_of(model: bambi.Model) -> Link | None:
    """The link that takes the response's natural units to the linear predictor, if we have it."""
    if isinstance(model.family, Reported):
        return model.family.response.link
    left, link = left_side(model), LINKS.get(link_of(model))
    if callee(left) in ("censored", "truncated", "constrained", "weighted", *PROPORTIONS):
        left = left.args[0]
    if model.family.name in LOG_FAMILIES:
        return LOG if link is IDENTITY and column_of(left) else None
    if column_of(left):
        return link
    transformed = link is IDENTITY and callee(left) in _TRANSFORMS and column_of(left.args[0])
    return _TRANSFORMS[str(callee(left))] if transformed else None


def outcomes(model: bambi.Model, data: pd.DataFrame | None = None) -> tuple[Any, Any]:
    """Each row's value, and its number of trials, which is 1 unless the response is binomial."""
    term = model.response_term
    if data is not None and term.categorical:
        values = (column_named(data, columns_in(left_side(model))[0]) == term.success).to_numpy()
    else:
        values = term.data if data is None else term.evaluate_new_data(data)
    values = np.asarray(values, dtype=float).reshape(len(model.data if data is None else data), -1)
    counted = model.family.name.endswith("binomial") and "negative" not in model.family.name
    return values[:, 0], values[:, 1] if counted else np.ones(len(values))


def offset_of(model: bambi.Model) -> Floats:
    offsets = (np.ravel(term.data) for term in parent_of(model).offset_terms.values())
    return sum(offsets, np.zeros(len(model.data)))


def new_rows(model: bambi.Model, data: pd.DataFrame) -> pd.DataFrame:
    """Further rows for a model, with their outcomes, read and spelt as its own were."""
    family = model.family
    if isinstance(family, Reported):
        data = family.with_response(data)
    labels = list(model.data.select_dtypes("category"))
    # The names that are no columns came from `extra_namespace`.
    outside = set(columns_in(syntax_tree(model.formula.main))) - set(model.data)
    columns = _clean_columns(model.formula, data, family, outside, labels)
    for name in set(labels) & set(columns):
        spelt = {folded(level): level for level in model.data[name].cat.categories}
        columns[name] = [spelt.get(folded(cell), cell) for cell in columns[name]]
    return data.assign(**columns)


def _left(text: object) -> Node:
    tree = syntax_tree(text) if isinstance(text, str) else None
    if not is_operator(tree, "TILDE"):
        raise MetapriorError(f"A formula is text like 'log(lm) ~ 1', not {text!r}.")
    return tree.left  # type: ignore[union-attr]


def _refuse_correlated(formula: Node, options: Collection[str]) -> None:
    """Here each row has a likelihood of its own, in the fit and in every score and prediction."""
    estimates = [node for node in walk(formula.left) if callee(node) == "est"]
    if "covariance" in options or any(argument(call, None, *SHARING) for call in estimates):
        raise MetapriorError(
            "informed_model takes the rows' sampling errors as independent, so with within=, "
            "control= or covariance= it would be too sure. mp.Model allows for shared errors, and "
            "takes priors too: mp.Model(formula, data, priors={'Intercept': prior, 'tau': 0})."
        )
    if "tree" in options or any(callee(node) == "phylo" for node in walk(formula.right)):
        raise MetapriorError(
            "informed_model has no phylogenetic term. mp.Model has, and takes priors too: "
            "mp.Model(formula, data, priors={'Intercept': prior}, tree=tree)."
        )


def _built(
    formula: bambi.Formula, data: pd.DataFrame, family: Any, link: str | None, options: dict
) -> InformedModel:
    given = options.get("extra_namespace") or {}
    outside, labels = set(given) - set(data), options.get("categorical")
    data = data.assign(**_clean_columns(formula, data, family, outside, labels))
    names = namespace() | {"np": np, "logit": special.logit, "reported__": reported}
    options = options | {"extra_namespace": names | given}
    # Where Bambi has no prior at hand it refuses to build; the real ones are set afterwards.
    lacking = family.auxiliary_parameters if isinstance(family, Reported) else ()
    make = partial(InformedModel, formula, data, priors=dict.fromkeys(lacking, 0.0), **options)
    with explained(data):
        model = make(family=family, link=link)
    model.anew = partial(make, family=model.family)
    for part in model.conditional_parameters.values():
        for name, term in (part.common_terms | part.offset_terms).items():
            if not np.size(term.data):
                raise MetapriorError(f"{name} is the same in every row. Drop it from the formula.")
            bad = ~np.isfinite(np.reshape(term.data, (len(data), -1))).all(axis=1)
            refuse_rows(data, bad, f"{name} is not a finite number")
    return model


@contextmanager
def explained(data: pd.DataFrame) -> Iterator[None]:
    try:
        # formulae prints some of its errors before it raises them.
        with np.errstate(all="ignore"), redirect_stdout(StringIO()):
            yield
    except KeyError as error:
        raise MetapriorError(
            f"The formula calls {error.args[0]!r}, which is not known. Pass it in extra_namespace."
        ) from None
    except (ValueError, TypeError, IndexError) as error:
        alone = len(data) == 1 and isinstance(error, IndexError)
        cause = "one row cannot inform a moderator." if alone else error
        raise MetapriorError(f"Bambi cannot use this model with this table: {cause}") from error


def _clean_columns(
    formula: bambi.Formula,
    data: pd.DataFrame,
    family: Any,
    skipped: Collection[str],
    categorical: Any,
) -> dict[str, Any]:
    """The formula's columns with no blanks, numbers as numbers, and one spelling for a level."""
    main = syntax_tree(formula.main)
    sides = [main.left, main.right, *(syntax_tree(text).right for text in formula.additionals)]
    labels = {categorical} if isinstance(categorical, str) else set(categorical or ())
    for node in (node for side in sides for node in walk(side)):
        if callee(node) in FACTORS or is_operator(node, "PIPE"):
            labels.update(columns_in(node if callee(node) else node.right))
    family = getattr(family, "name", family)
    numeric = () if family in _LABELLED else columns_in(main.left)
    if callee(main.left) == "censored":
        numeric = numeric[:1]
    cleaned: dict[str, Any] = {}
    for name in dict.fromkeys(name for side in sides for name in columns_in(side)):
        if name in skipped:
            continue
        column = cleaned[name] = column_named(data, name)
        text = pd.api.types.is_string_dtype(column.dtype)
        if text and (name in numeric or (name not in labels and mostly_numbers(column))):
            cleaned[name] = numbers_in(data, name)
        elif text:
            codes, levels = levels_of(column)
            cleaned[name] = np.array([*levels, None], dtype=object)[codes]
        require_filled(data, name, np.asarray(pd.isna(cleaned[name])))
    binary = column_of(main.left) if family == "bernoulli" else None
    if binary in cleaned and getattr(main.left, "level", None) is None:
        cleaned[binary] = _events(binary, pd.Series(cleaned[binary]))
    return cleaned


def _events(name: str, column: pd.Series) -> np.ndarray:
    """Bambi would take the first label in the alphabet as the event: 'alive', or 'no'."""
    if column.dtype.kind in "biuf":
        return column.to_numpy()
    labels = column.astype(object).map(folded)
    for no, yes in (("no", "yes"), ("n", "y"), ("false", "true"), ("0", "1")):
        if labels.isin([no, yes]).all():
            return (labels == yes).to_numpy(dtype=int)
    choices = " or ".join(f"{name}[{level!r}]" for level in pd.unique(column)[:3].tolist())
    raise MetapriorError(f"Say which {name} is the event: write the left side as {choices}.")


def _require_possible(model: bambi.Model) -> None:
    """PyMC would round a count of 2.5 down, and stop on a negative one without naming it."""
    values, name = outcomes(model)[0], model.family.name
    bad, rule = ~np.isfinite(values), "a finite number"
    if name.endswith(("poisson", "binomial")):
        bad, rule = ~(values >= 0) | (values != np.round(values)), "a whole number from 0 up"
    fault = f"The left side of {model.formula.main!r} is not {rule}"
    refuse_rows(model.data, bad, fault, "Correct the cell, or use another family or scale.")
