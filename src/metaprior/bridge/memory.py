"""Makes a formula's calls remember the model's own rows, so that a new row is read as they were.

formulae does so for `scale`, `bs` and their like. But `B(sex)` would take its level from the new
rows, and `np.mean(x)` their mean, so a prediction would depend on what else is predicted.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import bambi
import numpy as np
import pandas as pd
from formulae.categorical import CategoricalBox
from formulae.terms.call_resolver import LazyCall
from formulae.transforms import TRANSFORMS

from metaprior.bridge.coordinates import all_terms
from metaprior.common.errors import MetapriorError, suggestion


def remember_rows(model: bambi.Model) -> None:
    for term in all_terms(model):
        sides = [term.term]
        if isinstance(term, bambi.terms.GroupSpecificTerm):
            sides = [term.term.expr, term.term.factor]
        for component in (each for side in sides for each in getattr(side, "components", ())):
            for call in _calls(getattr(component, "call", None)):
                if call.stateful_transform is None:
                    call.stateful_transform = _memory(call, model.data, component.env)


def _calls(node: Any) -> Iterator[LazyCall]:
    if isinstance(node, LazyCall):
        yield node
    for child in (*getattr(node, "args", ()), *getattr(node, "kwargs", {}).values()):
        yield from _calls(child)


def _memory(call: LazyCall, data: pd.DataFrame, env: Any) -> Any:
    if call.callee in ("C", "S", "T"):
        return partial(_any_levels, call.callee)
    value = call.eval(data, env)
    if call.callee in ("B", "binary"):
        x = pd.Series((call.args[0] if call.args else call.kwargs["x"]).eval(data, env))
        labels = None if pd.api.types.is_numeric_dtype(x) else frozenset(x)
        return partial(_indicator, x.iloc[value.argmax()], labels)
    return partial(_constant, value) if np.isscalar(value) else None


def _constant(remembered: Any, /, *arguments: Any, **options: Any) -> Any:
    return remembered


def _indicator(level: Any, labels: frozenset | None, x: Any, success: Any = None) -> np.ndarray:
    if labels and (unseen := set(x) - labels):
        label = unseen.pop()
        raise MetapriorError(f"No row had {label!r}. {suggestion(label, labels)}")
    return np.where(x == level, 1, 0)


def _any_levels(name: str, data: Any, *arguments: Any, **options: Any) -> Any:
    """Given `levels`, these calls insist on seeing all. The term itself remembers their order."""
    values = data.data if isinstance(data, CategoricalBox) else data
    return TRANSFORMS[name](pd.Series(np.asarray(values)))
