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
from metaprior.tables.limits import check_size, file_bytes
from metaprior.tables.text_files import decoded

MOST_TIPS, MOST_BYTES = 200_000, 50_000_000
"""Reading so many takes about ten seconds. A tree of all birds or all fish is far smaller."""
SMALLER = "Give one tree, with the species that you need and one from each side of the root."
ROUNDING = 1e-9
"""Subtracting two dates can leave a branch below 0, by this share of the longest."""
EXAMPLE = "Newick text looks like '((Gadus_morhua:1,Lota_lota:1):2,Esox_lucius:3);'"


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
    """Text is told from a file's name by a semicolon at its end, or a bracket and a comma."""
    if isinstance(source, str):
        text = source.removeprefix("\ufeff").strip()
        if not text or text.endswith(";") or (text[0] in "([#" and "," in text):
            check_size(len(text), MOST_BYTES, "The tree", SMALLER)
            return text
    content = file_bytes(expanded(source), MOST_BYTES, SMALLER)
    try:
        return decoded(content, None).strip()
    except MetapriorError:
        raise MetapriorError(
            f"{source} is not text. Save the tree as Newick, as ape::write.tree does in R."
        ) from None


def _parsed(text: str) -> Any:
    import dendropy

    _check_outline(text)
    schema = "nexus" if text[:6].upper() == "#NEXUS" else "newick"
    try:
        # As plain labels, since taxa take longer; but NEXUS may name its tips through them.
        found = dendropy.Tree.yield_from_files(
            [StringIO(text if text.endswith(";") else f"{text};")],
            schema,
            preserve_underscores=True,
            extract_comment_metadata=False,
            suppress_leaf_node_taxa=schema == "newick",
        )
        trees = list(islice(found, 2))
    except RecursionError:
        raise MetapriorError(
            f"The tree's brackets nest too deeply: the limit is about 900 levels. {SMALLER}"
        ) from None
    except dendropy.dataio.newickreader.NewickReader.NewickReaderDuplicateTaxonError:
        raise MetapriorError("The tree has two tips of one name. Keep one.") from None
    except (dendropy.utility.error.DataParseError, ValueError) as error:
        # What follows its first sentence is advice on DendroPy's own options.
        cause = str(getattr(error, "message", error)).split(". ")[0].rstrip(".")
        raise MetapriorError(
            f"Cannot read the tree: {cause}. {EXAMPLE}, and a name with spaces or symbols goes in "
            "single quotes."
        ) from None
    if len(trees) != 1:
        held = "several trees, or text after its end. Give one tree, such as their consensus"
        raise MetapriorError(f"The tree's text holds {held if trees else 'no tree'}.")
    for tip in trees[0].leaf_node_iter():
        tip.label = tip.taxon.label if tip.taxon else tip.label
    return trees[0]


def _check_outline(text: str) -> None:
    """What shows without parsing, once comments and quoted names are set aside."""
    bare = re.sub(r"\[[^\[\]]*\]|'[^'\n]*'", "", text)
    if max(statement.count(",") for statement in bare.split(";")) >= MOST_TIPS:
        raise MetapriorError(f"A tree may have at most {MOST_TIPS:,} tips. {SMALLER}")
    opened, closed = bare.count("("), bare.count(")")
    if not opened or bare.startswith(("<", "{")):
        raise MetapriorError(
            f"There is no tree in Newick or NEXUS here. {EXAMPLE}. For a matrix of correlations, "
            "give a DataFrame, such as pd.read_csv(path, index_col=0)."
        )
    if opened != closed:
        raise MetapriorError(
            f"The tree's brackets do not match: {opened:,} open and {closed:,} close. See whether "
            "its text was cut short."
        )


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
    if (bad := ~np.isfinite(lengths) | (lengths < -ROUNDING * lengths.max())).any():
        raise MetapriorError(
            f"The tree has a branch of length {lengths[bad][0]:g}. Lengths run from 0 up: "
            "correct it, or set it to 0."
        )
    return np.maximum(lengths, 0).tolist()
