"""The list of left sides, and the choice among them."""

from types import MappingProxyType

import pandas as pd

from metaprior.common.arrays import Floats
from metaprior.formula.observations.counts import Counts
from metaprior.formula.observations.estimates import Estimates
from metaprior.formula.observations.interface import Observations
from metaprior.formula.observations.proportions import Proportions
from metaprior.formula.observations.rates import Rates
from metaprior.formula.syntax_tree import Formula, callee
from metaprior.priors.distributions.links import Link, link_named

KINDS: tuple[type[Observations], ...] = (Estimates, Proportions, Rates)
LEFT_SIDES = MappingProxyType({call: kind for kind in KINDS for call in kind.calls})


def read_response(formula: Formula, table: pd.DataFrame, link: str | None) -> Observations:
    """A left side that calls none of them is a plain value."""
    kind = LEFT_SIDES.get(callee(formula.left) or "", Estimates)
    chosen = None if link is None else link_named(link)
    return kind.read(formula.left, table, chosen, formula.text)


def counts_for(family: str, link: Link | None, events: Floats, size: Floats) -> Observations | None:
    """The response of one of Bambi's own families as events, if it is that."""
    for kind in KINDS:
        if issubclass(kind, Counts) and family in kind.bambi_families:
            return kind(link, None, events, size) if link and link.name in kind.links else None
    return None
