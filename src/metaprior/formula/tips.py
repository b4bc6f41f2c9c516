"""The species of `tree=`, by name, and how they are related."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike

import pandas as pd
from scipy import sparse

from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.formula.relatedness import Blocks, Phylogeny, Relatedness
from metaprior.formula.user_matrices import aligned, as_sparse, correlations, require_positive
from metaprior.tables.labels import folded
from metaprior.tables.tree_files import read_tree

type TreeSource = str | PathLike[str] | pd.DataFrame | Tips

JITTER = 1e-7
"""Added to a matrix's diagonal, so that two tips may be all but the same."""


def tip_key(label: object) -> str:
    """Newick writes a space as an underscore."""
    return folded(folded(label).replace("_", " "))


@dataclass(frozen=True, eq=False)
class Tips:
    names: list[str]
    related: Relatedness

    @cached_property
    def index(self) -> dict[str, int]:
        return {tip_key(name): place for place, name in enumerate(self.names)}

    def hint(self, label: object) -> str:
        return suggestion(tip_key(label), [name.replace("_", " ") for name in self.names])


def read_tips(tree: TreeSource) -> Tips:
    if isinstance(tree, Tips):
        return tree
    if isinstance(tree, pd.DataFrame):
        return _from_matrix(tree)
    if not isinstance(tree, str | PathLike):
        raise MetapriorError(
            "tree= takes Newick text, a file of it, or a DataFrame of correlations with the "
            f"species as its labels; not a {type(tree).__name__}."
        )
    parents, depths, leaves, names = read_tree(tree)
    tips = Tips(names, Phylogeny(parents, depths, leaves))
    if twice := [name for place, name in enumerate(names) if tips.index[tip_key(name)] != place]:
        raise MetapriorError(f"The tree has more than one tip named {listed(twice)}. Keep one.")
    return tips


def _from_matrix(frame: pd.DataFrame) -> Tips:
    """Shared branch lengths, as from ape::vcv, are scaled to correlations as a tree's are."""
    what = "tree's matrix"
    frame = aligned(frame, what, tip_key)
    names = list(map(str, frame.index))
    blocks, least = correlations(as_sparse(frame, what), names, what)
    advice = "Give correlations, not distances, and with all their digits."
    require_positive(blocks, least < -JITTER / 2, names, what, advice)
    return Tips(names, Blocks(blocks.matrix + JITTER * sparse.eye_array(len(names))))
