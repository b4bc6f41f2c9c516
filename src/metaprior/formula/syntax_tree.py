"""A parsed formula, and what can be read off its nodes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from types import MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np
from formulae import expr
from formulae.resolver import Resolver
from formulae.terms import Intercept, Model

from metaprior.common.errors import MetapriorError

ARITHMETIC = MappingProxyType(
    {name: getattr(np, name) for name in ("abs", "cos", "exp", "sin", "sqrt", "square")}
    | {name: getattr(np, name) for name in ("log", "log10", "log1p", "log2")}
)
FACTORS = frozenset({"B", "C", "S", "T", "Sum", "Treatment", "binary"})

type Node = Any
"""A node of formulae's syntax tree, which has no common base class."""


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    left: Node
    right: Node
    """With formulae's implicit intercept written in."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Those of both sides."""
        return columns_in(self.left) + columns_in(self.right)

    def terms(self) -> Model:
        """The right side's terms. formulae keeps state in them, so each call makes new ones."""
        try:
            terms = Resolver(self.right).resolve()
            return terms if isinstance(terms, Model) else Model(terms)
        except Exception as error:  # formulae's errors share no base class
            raise MetapriorError(
                f"Cannot read the right side of {self.text!r}. Write terms like "
                "'1 + latitude + (1|source)', and arithmetic inside I(...)."
            ) from error


def namespace() -> dict[str, Any]:
    """All that a formula can reach, beside formulae's own transforms."""
    return {**ARITHMETIC, "np": SimpleNamespace(**ARITHMETIC)}


def argument(call: Node, place: int | None, *names: str) -> Node | None:
    """A call's argument, given at this place or by one of these names."""
    for node in call.args:
        if isinstance(node, expr.Assign) and node.name.name.lexeme in names:
            return node.value
    plain = [node for node in call.args if not isinstance(node, expr.Assign)]
    return plain[place] if place is not None and place < len(plain) else None


def is_operator(node: Node, *kinds: str) -> bool:
    return isinstance(node, expr.Binary) and node.operator.kind in kinds


def is_intercept(term: object) -> bool:
    return isinstance(term, Intercept)


def callee(node: Node) -> str | None:
    """The name of the function that a node calls, if it is a call."""
    if isinstance(node, expr.Call) and isinstance(node.callee, expr.Variable):
        return node.callee.name.lexeme
    return None


def column_of(node: Node) -> str | None:
    """The name of the column, if the node is just that."""
    if isinstance(node, expr.QuotedName):
        return node.expression.lexeme[1:-1]
    return node.name.lexeme if isinstance(node, expr.Variable) else None


def columns_in(node: Node) -> tuple[str, ...]:
    names = (column_of(part) for part in walk(node))
    return tuple(dict.fromkeys(name for name in names if name and name not in ("Sum", "Treatment")))


def quoted(name: str) -> str:
    """A column's name as a formula spells it."""
    return name if re.fullmatch(r"[^\W\d_][\w.]*", name) else f"`{name}`"


def common_text(node: Node) -> str:
    """A side of a formula as text, without its group terms."""
    match node:
        case expr.Binary() if is_operator(node, "PIPE"):
            return ""
        case expr.Binary():
            sides = [common_text(node.left), common_text(node.right)]
            return f" {node.operator.lexeme} ".join(side for side in sides if side)
        case expr.Unary():
            return node.operator.lexeme + common_text(node.right)
        case expr.Grouping():
            inner = common_text(node.expression)
            return f"({inner})" if inner else ""
        case expr.Call():
            return f"{callee(node)}({', '.join(map(common_text, node.args))})"
        case expr.Assign():
            return f"{node.name.name.lexeme}={common_text(node.value)}"
        case expr.Literal() if type(node.value) is float:
            return node.lexeme or format(Decimal(str(node.value)), "f")
        case expr.Literal():
            return node.lexeme or str(node.value)
    return quoted(column_of(node) or "")


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def children(node: Node) -> list[Node]:
    match node:
        case expr.Binary():
            return [node.left, node.right]
        case expr.Unary():
            return [node.right]
        case expr.Grouping():
            return [node.expression]
        case expr.Call():
            return node.args
        case expr.Assign():
            return [node.value]
    return []


def variable_name(term: str) -> str:
    """A term's name in a DataTree, where '/' would start a subgroup."""
    return term.replace("/", "÷")
