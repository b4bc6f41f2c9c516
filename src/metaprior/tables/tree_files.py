"""A user's phylogeny, as Newick or NEXUS text or a file of it. DendroPy parses it."""

import re
from io import StringIO
from itertools import islice
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import MetapriorError, counted, listed
from metaprior.common.files import expanded
from metaprior.tables.limits import file_bytes

MOST_TIPS, MOST_BYTES = 200_000, 50_000_000
"""Reading so many takes about ten seconds. A tree of all birds or all fish is far smaller."""


class TreeNodes(NamedTuple):
    """Each node comes after its parent, and the root first."""

    parents: Integers
    depths: Floats
    tips: Integers
    names: list[str]
    """The tips'."""


def read_tree(source: str | PathLike[str]) -> TreeNodes:
    nodes = list(_parsed(_text(source)).preorder_node_iter())
    place = {id(node): index for index, node in enumerate(nodes)}
    parents = [0, *(place[id(node.parent_node)] for node in nodes[1:])]
    depths = [0.0]
    for parent, length in zip(parents[1:], _lengths(nodes[1:]), strict=True):
        depths.append(depths[parent] + length)
    tips = [index for index, node in enumerate(nodes) if node.is_leaf()]
    if len(tips) < 2 or not all(nodes[tip].label for tip in tips):
        raise MetapriorError("The tree needs two tips or more, and a name for each.")
    names = [nodes[tip].label for tip in tips]
    if at_root := [name for name, tip in zip(names, tips, strict=True) if depths[tip] == 0]:
        raise MetapriorError(
            f"No branch of any length leads from the root to {listed(at_root)}. Give the tree "
            "branch lengths above 0."
        )
    return TreeNodes(np.array(parents), np.array(depths), np.array(tips), names)


def _text(source: str | PathLike[str]) -> str:
    if isinstance(source, str) and re.match(r"\s*[(\[#]|.*;\s*$", source, re.DOTALL):
        return source
    return file_bytes(expanded(source), MOST_BYTES).decode("utf-8-sig", "replace")


def _parsed(text: str) -> Any:
    import dendropy

    if len(text) > MOST_BYTES or text.count(",") > MOST_TIPS:
        raise MetapriorError(
            f"A tree may have at most {MOST_TIPS:,} tips. Keep the species that you need, and one "
            "from each side of the root."
        )
    schema = "nexus" if text.lstrip().upper().startswith("#NEXUS") else "newick"
    try:
        # As plain labels, since taxa take longer; but NEXUS may name its tips through them.
        found = dendropy.Tree.yield_from_files(
            [StringIO(text)],
            schema,
            preserve_underscores=True,
            suppress_leaf_node_taxa=schema == "newick",
        )
        trees = list(islice(found, 2))
    except RecursionError:
        raise MetapriorError(
            "The tree's brackets nest too deeply to read: the limit is about 900 levels. Give its "
            "correlation matrix instead."
        ) from None
    except (dendropy.utility.error.DataParseError, ValueError) as error:
        raise MetapriorError(
            f"Cannot read the tree: {getattr(error, 'message', error)}. Newick text looks like "
            "'((Gadus_morhua:1,Lota_lota:1):2,Esox_lucius:3);', with no spaces in a name."
        ) from None
    if len(trees) != 1:
        held = "several trees. Give one, such as their consensus" if trees else "no tree"
        raise MetapriorError(f"The tree's text holds {held}.")
    for tip in trees[0].leaf_node_iter():
        tip.label = tip.taxon.label if tip.taxon else tip.label
    return trees[0]


def _lengths(nodes: list[Any]) -> list[float]:
    lengths = np.array([node.edge.length for node in nodes], dtype=float)
    if (missing := np.isnan(lengths)).any():
        lacking = "no branch lengths"
        if not missing.all():
            lacking = f"no length for {counted(int(missing.sum()), 'branch', 'branches')}"
        raise MetapriorError(
            f"The tree has {lacking}, so it does not say how closely species are related. Use a "
            "dated tree, or give it Grafen's lengths, as ape::compute.brlen does in R."
        )
    if (bad := ~np.isfinite(lengths) | (lengths < 0)).any():
        raise MetapriorError(
            f"The tree has a branch of length {lengths[bad][0]:g}. Lengths run from 0 up."
        )
    return lengths.tolist()
