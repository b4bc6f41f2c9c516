"""A formula's text, parsed and checked. Nothing is evaluated here.

formulae calls any dotted name that it can reach, and a formula may come from a stranger's data
package. So every formula is held to a list of functions, and to limits on its size.
"""

import re
from decimal import Decimal
from functools import lru_cache
from types import MappingProxyType

import numpy as np
from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner

from metaprior.common.errors import MetapriorError, suggestion
from metaprior.formula.observations.left_sides import LEFT_SIDES
from metaprior.formula.syntax_tree import (
    ARITHMETIC,
    FACTORS,
    Formula,
    Node,
    argument,
    callee,
    children,
    columns_in,
    common_text,
    is_operator,
    quoted,
    walk,
)
from metaprior.tables.labels import folded

# Far above any formula that is written by hand, yet quick to expand.
MOST_CHARACTERS = 2_000
MOST_NESTING = 20
MOST_TERMS = 200
MOST_DEGREES = 50
MOST_POWER = 9
"""2 ** 9 is past `MOST_TERMS` already, so no higher power needs computing."""

BASES = frozenset({"bs", "poly"})
TRANSFORMS = frozenset({"I", "center", "offset", "scale", "standardize"}) | FACTORS | BASES
FUNCTIONS = frozenset({*ARITHMETIC, *(f"np.{name}" for name in ARITHMETIC), *TRANSFORMS})
OUR_SPELLING = MappingProxyType(
    dict.fromkeys(("factor", "as.factor", "ordered", "as.character", "Categorical"), "C({})")
    | dict.fromkeys(("ns", "rcs", "s", "cr", "splines.ns"), "bs({}, df=4)")
    | {"relevel": "T({}, ref='level')", "as.numeric": "{}", "ln": "log({})", "Ln": "log({})"}
    | {"qlogis": "logit({})", "cbind": "p({}, n), with the number of trials,"}
)
"""What to write for the functions of R, patsy and spreadsheets."""


def parse(text: str) -> Formula:
    if not isinstance(text, str):
        raise MetapriorError(f"A formula is text like 'est(y, se) ~ 1', not {type(text).__name__}.")
    if len(text) > MOST_CHARACTERS:
        raise MetapriorError(f"A formula may have at most {MOST_CHARACTERS:,} characters.")
    return _parsed(text)


@lru_cache(maxsize=64)
def _parsed(text: str) -> Formula:
    """Remembered, as a loop over many small tables would spend a tenth of its time here."""
    tree = syntax_tree(text)
    if not is_operator(tree, "TILDE"):
        raise MetapriorError(
            f"The formula {text!r} needs a left side, '~' and a right side, as in 'est(y, se) ~ 1'."
        )
    if is_operator(tree.left, "PIPE"):
        value = next(iter(columns_in(tree.left.left)), "y")
        error = next(iter(columns_in(tree.left.right)), "se")
        raise MetapriorError(
            f"The left side of {text!r} is in brms's spelling. Write 'est({value}, {error}) ~ ...' "
            f"for a standard error, or 'p({value}, {error}) ~ ...' for a number of trials."
        )
    _check(tree.left, FUNCTIONS.union(LEFT_SIDES), text)
    _check(tree.right, FUNCTIONS | {"phylo"}, text)
    if "phylo(" in common_text(tree.right):
        raise MetapriorError("phylo(...) names groups. Write it as (1|phylo(species)).")
    if _most_terms(tree.right) > MOST_TERMS:
        raise MetapriorError(f"The formula {text!r} expands to more than {MOST_TERMS} terms.")
    outcome = columns_in(_outcome(tree.left))
    if outcome and set(map(folded, outcome)) <= set(map(folded, columns_in(tree.right))):
        raise MetapriorError(
            f"In {text!r}, {outcome[0]!r} is on both sides, so it would predict itself. Take it "
            "off the right side; with no moderators, write '~ 1'."
        )
    return Formula(text.strip(), tree.left, tree.right)


def _outcome(left: Node) -> Node | None:
    """The values or the events of a left side, without their errors or sizes."""
    while callee(left) in (*LEFT_SIDES, "log", "np.log"):
        left = argument(left, 0, "y", "events")
    return left


def syntax_tree(text: str) -> Node:
    # formulae's scanner does not know 1e-3.
    plain = re.sub(
        r"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.])(\d*\.?\d+[eE][-+]?\d{1,2})(?![\w.])""",
        lambda found: format(Decimal(found[1]), "f") if found[1] else found[0],
        text,
    )
    scanner = Scanner(plain + " ")
    try:
        tokens = scanner.scan()
    except (ScanError, IndexError, ValueError) as error:
        cause = str(error).rstrip(".") if isinstance(error, ScanError) else "A quote is not closed"
        raise MetapriorError(
            f"Cannot read the formula {text!r}. {cause}. A column with spaces or symbols in its "
            "name goes in back-quotes, like `Lm (cm)`; a power is written I(x**2)."
        ) from None
    depths = np.cumsum([{"LEFT": 1, "RIGHT": -1}.get(t.kind.split("_")[0], 0) for t in tokens])
    if depths.max() > MOST_NESTING or len(tokens) > 2 * MOST_TERMS:
        raise MetapriorError(
            f"A formula may have at most {MOST_NESTING} levels of brackets and "
            f"{2 * MOST_TERMS} names and signs."
        )
    parser = Parser(tokens)
    try:
        tree = parser.parse()
        if parser.at_end():
            return tree
    except ParseError:
        pass
    place = "it ends too early" if parser.at_end() else f"{parser.peek().lexeme!r} is out of place"
    cause = "its brackets do not match" if depths[-1] else place
    raise MetapriorError(
        f"Cannot read the formula {text!r}: {cause}. Write it like "
        "'est(y, se) ~ 1 + latitude + (1|source)', with names that hold spaces in back-quotes."
    )


def _check(side: Node, allowed: frozenset[str], text: str) -> None:
    for node in walk(side):
        name = callee(node)
        if isinstance(node, expr.Call) and name not in allowed:
            raise _unknown_function(node, allowed, text)
        # Python's integers and strings have no bounds: 9**9**9 and 'a' * 999999999 never end.
        constant_power = is_operator(node, "STAR_STAR") and not columns_in(node.left)
        if constant_power or (is_operator(node, "STAR") and any(map(_is_text, children(node)))):
            raise MetapriorError(f"In {text!r}, '*' and '**' need a column or a number, not that.")
        if name in BASES:
            sizes = [a for a in node.args[1:] if "bound" not in str(getattr(a, "name", ""))]
            sizes = [a.value if isinstance(a, expr.Assign) else a for a in sizes]
            if not all(map(_is_plain_size, sizes)):
                raise MetapriorError(
                    f"In {text!r}, {name} takes a plain size of at most {MOST_DEGREES}."
                )


def _unknown_function(call: Node, allowed: frozenset[str], text: str) -> MetapriorError:
    name = callee(call) or ""
    lead = f"The formula {text!r} calls {name or 'a value'!r}"
    if name in OUR_SPELLING:
        column = quoted(next(iter(columns_in(call)), "x"))
        return MetapriorError(f"{lead}; use {OUR_SPELLING[name].format(column)} instead.")
    return MetapriorError(
        f"{lead}, which is not among the allowed functions. {suggestion(name, sorted(allowed))} "
        "For anything else, add a column to the table. A column with brackets in its name goes in "
        "back-quotes."
    )


def _is_plain_size(node: Node) -> bool:
    if type(node) is not expr.Literal:
        return False
    return not isinstance(node.value, int | float) or node.value <= MOST_DEGREES


def _is_text(node: Node) -> bool:
    if isinstance(node, expr.Literal):
        return isinstance(node.value, str)
    if callee(node) in FACTORS or is_operator(node, "EQUAL_EQUAL", "BANG_EQUAL"):
        return False
    return any(map(_is_text, children(node)))


def _most_terms(node: Node) -> int:
    """A bound on the number of terms, found without expanding them."""
    if isinstance(node, expr.Grouping | expr.Unary):
        return _most_terms(children(node)[0])
    if not isinstance(node, expr.Binary):
        return 1
    left, right = _most_terms(node.left), _most_terms(node.right)
    match node.operator.kind:
        case "STAR":
            return left + right + left * right
        case "COLON":
            return left * right
        case "PIPE":
            return (left + 1) * right
        case "STAR_STAR":
            power = getattr(node.right, "value", 1)
            return min(2**left, left ** min(power, MOST_POWER)) if isinstance(power, int) else left
    return left + right
