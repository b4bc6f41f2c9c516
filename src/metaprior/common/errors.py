"""The errors that a user can cause, and the wording that their messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class MetapriorError(ValueError):
    """Base of every error that a user can cause. The message names the cause and the fix.

    Examples:
        >>> mp.effect_sizes("hedges", pd.DataFrame())
        Traceback (most recent call last):
        metaprior.common.errors.MetapriorError: There is no measure 'hedges'. Did you mean ...
    """


class ConvergenceError(MetapriorError):
    """An engine could not reach an answer that can be trusted, so it gives none.

    Examples:
        >>> issubclass(mp.ConvergenceError, mp.MetapriorError)
        True
    """


def listed(items: Sequence[object], most: int = 8) -> str:
    """Items joined by commas, with a long list cut short."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """'1 row', '2 rows'."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def suggestion(given: object, known: Iterable[object]) -> str:
    """A sentence with the near misses of a name, or else with the names that are known."""
    names = {str(name).casefold(): repr(str(name)) for name in known}
    close = get_close_matches(str(given).casefold(), names, n=3)
    if close:
        return f"Did you mean {' or '.join(names[name] for name in close)}?"
    return f"Choose from {listed(list(names.values()), 20)}."
