"""New rows, given in the user's own columns, with those that our Bambi formula adds."""

import numpy as np
import pandas as pd

from metaprior.formula.groups import Group
from metaprior.formula.specification import Specification
from metaprior.formula.tips import tip_key
from metaprior.tables.labels import column_named

ROW, LOADING = "row__", "shared_error__"


def labels_of(group: Group) -> np.ndarray:
    """Bambi's name for each group."""
    if len(group.factors) > 1:
        return np.array(group.labels())
    (factor,) = group.factors.values()
    return np.array(factor.levels)[factor.codes[group.first]]


def completed(spec: Specification, factors: list[str], data: pd.DataFrame) -> pd.DataFrame:
    """`factors` has Bambi's column for each term. A new row shares no error with the old ones."""
    if ROW in data or LOADING in data:
        return data  # These are the Bambi model's own rows.
    added: dict[str, object] = {ROW: spec.rows + np.arange(len(data))}
    for name, group in zip(factors, spec.terms, strict=True):
        if group.known_loading is not None:
            added |= {name: labels_of(group)[0], LOADING: 0.0}
        elif name not in data or all(column in data for column in group.factors):
            added[name] = _new_labels(group, data)
    return data.assign(**added)


def _new_labels(group: Group, data: pd.DataFrame) -> list:
    """A group that no study has keeps a label of its own, and Bambi takes it as new."""

    def key(column: str, label: object) -> str:
        return tip_key(label) if group.factors[column].tips else str(label)

    old = [[key(c, f.levels[k]) for k in f.codes[group.first]] for c, f in group.factors.items()]
    known = dict(zip(zip(*old, strict=True), labels_of(group).tolist(), strict=True))
    labels = []
    for path in zip(*(column_named(data, c).tolist() for c in group.factors), strict=True):
        fresh = path[0] if len(path) == 1 else ":".join(map(str, path))
        labels.append(known.get(tuple(map(key, group.factors, path)), fresh))
    return labels
