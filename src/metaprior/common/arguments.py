"""Checks on the numbers and names that users pass."""

from collections.abc import Collection
from numbers import Real
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, suggestion

LARGEST_COUNT = 10**12
_LARGEST = 1e300  # Leaves room for a few sums before overflow.


def numbers(x: ArrayLike) -> Floats:
    try:
        values = np.asarray(x, dtype=float)
    except (TypeError, ValueError):
        raise MetapriorError(f"Expected numbers, not {x!r}.") from None
    if np.isnan(values).any():
        raise MetapriorError("Expected numbers, but a value is missing (NaN).")
    return values


def probabilities(q: ArrayLike) -> Floats:
    values = numbers(q)
    if ((values < 0) | (values > 1)).any():
        raise MetapriorError(f"A probability must be from 0 to 1, not {q!s}. For 95%, write 0.95.")
    return values


def finite(name: str, value: object) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and abs(cast(float, value)) < _LARGEST):
        raise MetapriorError(f"{name} must be a finite number, not {value!r}.")
    return float(cast(float, value))


def positive(name: str, value: object) -> float:
    if (number := finite(name, value)) <= 0:
        raise MetapriorError(f"{name} must be above 0, not {value}.")
    return number


def share(name: str, value: object) -> float:
    if not 0 < (number := finite(name, value)) < 1:
        raise MetapriorError(f"{name} must lie between 0 and 1, not {value}. For 20%, write 0.2.")
    return number


def whole(name: str, value: object, least: int = 0, most: int = LARGEST_COUNT) -> int:
    number = finite(name, value)
    if not number.is_integer() or not least <= number <= most:
        raise MetapriorError(
            f"{name} must be a whole number from {least} to {most:,}, not {value}."
        )
    return int(number)


def one_of(what: str, given: object, known: Collection[str]) -> str:
    """The known name that `given` spells, whatever its case, spaces and hyphens."""

    def plain(name: object) -> str:
        return "".join(filter(str.isalnum, str(name).casefold()))

    for name in known:
        if plain(name) == plain(given):
            return name
    raise MetapriorError(f"There is no {what} {given!r}. {suggestion(given, known)}")
