"""Makes a formula's calls remember the model's own rows, so that a new row is read as they were.

formulae does so for `scale`, `bs` and their like. But `B(sex)` would take its level from the new
rows, and `np.mean(x)` their mean, so a prediction would depend on what else is predicted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import bambi
import numpy as np
import pandas as pd
from formulae.categorical import CategoricalBox
from formulae.terms.call_resolver import LazyCall
from formulae.transforms import TRANSFORMS

from metaprior.common.errors import MetapriorError, suggestion


def remember_rows(model: bambi.Model) -> None:
    for component in _components(model):
        for call in _calls(getattr(component, "call", None)):
            if call.stateful_transform is None:
                call.stateful_transform = _memory(call, model.data, component.env)


def _components(model: bambi.Model) -> Iterator[Any]:
    for part in model.conditional_parameters.values():
        for term in part.terms.values():
            grouped = term.name in part.group_specific_terms
            for own in (term.term.expr, term.term.factor) if grouped else (term.term,):
                yield from getattr(own, "components", ())


def _calls(node: Any) -> Iterator[LazyCall]:
    if isinstance(node, LazyCall):
        yield node
    for child in (*getattr(node, "args", ()), *getattr(node, "kwargs", {}).values()):
        yield from _calls(child)


def _memory(call: LazyCall, data: pd.DataFrame, env: Any) -> Any:
    if call.callee in ("C", "S", "T"):
        return _AnyLevels(call.callee)
    value = call.eval(data, env)
    if call.callee in ("B", "binary"):
        x = pd.Series((call.args[0] if call.args else call.kwargs["x"]).eval(data, env))
        labels = None if pd.api.types.is_numeric_dtype(x) else frozenset(x)
        return _Indicator(x.iloc[value.argmax()], labels)
    return _Constant(value) if np.isscalar(value) else None


@dataclass(frozen=True)
class _Constant:
    value: Any

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.value


@dataclass(frozen=True)
class _Indicator:
    level: Any
    labels: frozenset | None

    def __call__(self, x: Any, success: Any = None) -> np.ndarray:
        if self.labels and (unseen := set(x) - self.labels):
            label = unseen.pop()
            raise MetapriorError(f"No row had {label!r}. {suggestion(label, self.labels)}")
        return np.where(x == self.level, 1, 0)


@dataclass(frozen=True)
class _AnyLevels:
    """Given `levels`, these calls insist on seeing all. The term itself remembers their order."""

    name: str

    def __call__(self, data: Any, *arguments: Any, **options: Any) -> Any:
        return TRANSFORMS[self.name](
            pd.Series(np.asarray(data.data if isinstance(data, CategoricalBox) else data))
        )
