"""Distributions as text: `0.8*Beta(19, 58) + 0.2*Beta(1, 1)`."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import add, mul, sub, truediv
from types import MappingProxyType

import numpy as np

from metaprior.common.arguments import finite, one_of, positive
from metaprior.common.errors import MetapriorError
from metaprior.common.number_formats import exact_figure
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import FAMILIES, NORMAL, STUDENT_T, UNIFORM
from metaprior.priors.distributions.links import IDENTITY, LINKS, Link
from metaprior.priors.distributions.mixture import Mixture, joined

MOST_CHARACTERS = 20_000
MOST_SHOWN = 6  # The text of more components would not fit in two lines.
# Weights typed to three decimals, such as three times 0.333, count as summing to one.
WEIGHT_ROUNDING = 2e-3

NAMES = MappingProxyType(
    {name: (family, IDENTITY) for name, family in FAMILIES.items()}
    | {
        link.name.capitalize() + family.name: (family, link)
        for link in LINKS.values()
        for family in (NORMAL, STUDENT_T)
        if link is not IDENTITY
    }
)
_OPERATIONS: Mapping[type, Callable[[float, float], float]] = MappingProxyType(
    {ast.Add: add, ast.Sub: sub, ast.Mult: mul, ast.Div: truediv}
)
_FUNCTIONS: Mapping[str, Callable[[float], float]] = MappingProxyType(
    {"log": math.log, "exp": math.exp, "sqrt": math.sqrt, "logit": lambda p: math.log(p / (1 - p))}
)


def component(name: str, arguments: Sequence[object], named: Mapping[str, object]) -> Mixture:
    """One checked component, from a name and its arguments."""
    name = name if name in NAMES else one_of("distribution", name, NAMES)
    family, scale = NAMES[name]
    given = dict(zip(family.parameters, arguments, strict=False)) | dict(named)
    if len(arguments) + len(named) != len(given) or set(given) != set(family.parameters):
        raise MetapriorError(f"Write {name} as {name}({', '.join(family.parameters)}).")
    values = []
    for key in family.parameters:
        check = finite if family.is_location(key) else positive
        values.append(check(f"{name}'s {key}", given[key]))
    if family is UNIFORM and values[0] >= values[1]:
        raise MetapriorError("Uniform's lower must be below its upper.")
    return Distribution.of(family, *values, scale=scale).parts[0]


def parse(text: str) -> Distribution:
    """Read a distribution or a weighted sum of them. Nothing in the text is run."""
    if len(text) > MOST_CHARACTERS:
        raise MetapriorError(f"A prior's text may have at most {MOST_CHARACTERS:,} characters.")
    try:
        tree = ast.parse(" ".join(text.replace("−", "-").split()), mode="eval")
        terms = list(_terms(tree.body))
    except MetapriorError:
        raise
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError):
        raise MetapriorError(
            f"Cannot read the prior {text!r}. Write it like 'Normal(0, 2)' or "
            "'0.8*Beta(19, 58) + 0.2*Beta(1, 1)'."
        ) from None
    weights = np.array([weight for weight, _ in terms])
    if (weights < 0).any() or not abs(weights.sum() - 1) <= WEIGHT_ROUNDING:
        raise MetapriorError(
            f"The weights in {text!r} sum to {weights.sum():g}. They must sum to 1, with none "
            "below 0."
        )
    if len(terms) > 1 and not all(part.family.proper for _, part in terms):
        raise MetapriorError(f"The mixture {text!r} has an improper part. Use a wide proper one.")
    parts = [replace(part, weights=np.array([w / weights.sum()])) for w, part in terms if w > 0]
    return Distribution(joined(parts))


def written(distribution: Distribution, digits: int | None = 4) -> str:
    """Text that `parse` reads back; exactly, if `digits` is None."""

    def number(value: float) -> str:
        return exact_figure(value) if digits is None else f"{value:.{digits}g}"

    terms = []
    for part in distribution.parts:
        for weight, *values in zip(part.weights, *part.parameters, strict=True):
            call = f"{part.name}({', '.join(map(number, values))})" if values else part.name
            terms.append(call if distribution.size == 1 else f"{number(weight)}*{call}")
    return " + ".join(terms)


def described(distribution: Distribution) -> str:
    """The text of a short mixture, or the kind and size of a long one."""
    if distribution.size <= MOST_SHOWN:
        return written(distribution)
    names = " and ".join(dict.fromkeys(part.name for part in distribution.parts))
    return f"a mixture of {distribution.size:,} {names} components"


def on_scale(distribution: Distribution, on: Link, *, exact: bool = False) -> str:
    """The distribution of `on.forward(x)`: 'logit(Beta(2, 8))', or 'Normal(0, 1)' for a log."""
    is_own = all(part.scale is on for part in distribution.parts)
    shown = distribution.without_link() if is_own else distribution
    inner = written(shown, None) if exact else described(shown)
    return inner if is_own or on is IDENTITY else f"{on.name}({inner})"


def _terms(node: ast.expr) -> Iterator[tuple[float, Mixture]]:
    match node:
        case ast.BinOp(left, ast.Add(), right):
            yield from _terms(left)
            yield from _terms(right)
        case ast.BinOp(weight, ast.Mult(), rest) if _is_number(weight):
            yield from ((_number(weight) * inner, part) for inner, part in _terms(rest))
        case ast.BinOp(rest, ast.Mult(), weight):
            yield from ((_number(weight) * inner, part) for inner, part in _terms(rest))
        case ast.Name(name):
            yield 1.0, component(name, (), {})
        case ast.Call(ast.Name(name), arguments, keywords):
            named = {str(keyword.arg): _number(keyword.value) for keyword in keywords}
            yield 1.0, component(name, [_number(argument) for argument in arguments], named)
        case _:
            raise ValueError(node)


def _is_number(node: ast.expr) -> bool:
    return all(n.id in _FUNCTIONS for n in ast.walk(node) if isinstance(n, ast.Name))


def _number(node: ast.expr) -> float:
    """A number as people write one in a prior: `-2`, `1/3`, `log(0.2)`."""
    match node:
        case ast.Constant(int() | float() as value) if not isinstance(value, bool):
            return float(value)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return -_number(operand) if isinstance(sign, ast.USub) else _number(operand)
        case ast.BinOp(left, operation, right) if type(operation) in _OPERATIONS:
            return _OPERATIONS[type(operation)](_number(left), _number(right))
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_number(argument))
    raise ValueError(node)
