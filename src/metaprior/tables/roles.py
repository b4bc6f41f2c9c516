"""What a column holds, as far as its name tells: the names of metafor, meta, Stata and RevMan."""

import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from metaprior.common.arrays import Floats

_WORD = re.compile(r"[^\W_]+")
_RATIO = r"(adj(usted)? |a)?(or|rr|hr|irr|(odds|risk|rate|hazard|response) ?ratio|relative risk)"
_LOG_RATIO = rf"(log|ln) ?({_RATIO}|rom|cvr|ratio)"
_STANDARDISED = r"smd|(hedges|cohen)( ?s)? ?[gd]|std (mean diff\w*|diff in means)|fisher( ?s)? ?z"
_ARM = r" ?([12]i?|[ect])?"

# The first pattern that matches the whole name decides.
_PATTERNS = {
    "label": r"stud(y|ies|ie|lab)|study ?(id|name|label|or subgroup)|(first )?authors?( year)?"
    r"|trial( name| id)?|name|id|slab|labels?|meta studylabel|term|citation|reference|paper"
    r"|[eé]tude|estudio",
    "lower": r"(.* )?(lo|low|lower|lb|ll|lci|lcl|cil|ci start|l95)( (ci|cl|limit|bound|95))*",
    "upper": r"(.* )?(hi|high|upper|ub|ul|uci|ucl|ciu|ci end|u95)( (ci|cl|limit|bound|95))*",
    "se": r"(.* )?(sei?|sem|s e|std ?err(or)?|standard error)|se .*|se ?(te|es|log\w+|ln\w+)",
    "var": r"vi?|(.* )?var(iance)?|var .*",
    "sd": rf"(.* )?(sdi?|std ?dev|standard deviation){_ARM}|sd .*",
    "weight": r"weights?( .*)?|wt|w (fixed|common|random)",
    "events": rf"(.* )?(events?|cases|deaths?|responders|successes){_ARM}|events? (?!rate).*"
    r"|[acx]i|x[12]i",
    "n": rf"(.* )?(ni?|total|patients|participants|trials){_ARM}|n .*"
    # An effect, a mesh and a body have sizes too.
    rf"|((.* )?(sample|group|arm|study|trial|cohort|treatment|control) ?)?size{_ARM}",
    "exposure": r"exposure|t[12]?i|(person|patient) ?(years|time)|pyears|effort",
    "ratio": _RATIO,
    "unitless": f"{_LOG_RATIO}|{_STANDARDISED}",
    "estimate": r"yi?|te|es|meta es|md|rd|mi|est|estimate|value|beta|coef|m[12]i"
    r"|(.* )?mean ?[12ec]?|(.* )?effect ?size|effect( estimate)?|mean diff\w*",
}
# Any one of these words in a name is enough to doubt how a formula uses the column. It takes a
# whole pattern, above, to choose a column unasked.
_ERROR_WORDS = {
    "se": {"se", "sei", "sem", "stderr", "error", "err"},
    "var": {"v", "vi", "var", "vari", "variance"},
    "sd": {"sd", "sdi", "stdev", "deviation"},
}
ESTIMATES = ("estimate", "unitless", "ratio")
LONGEST_NAME = 100
"""The patterns are slow on a heading that is a whole paragraph."""
LARGEST_USUAL_RATIO = 8
"""Above this, `hr` is rather a heart rate, and `rr` a respiratory one."""


@lru_cache(maxsize=4096)
def role_of(name: str) -> str | None:
    """One of the keys of `_PATTERNS`. `ci.lb`, `CI_LB` and `CI lb` are one name."""
    if re.search(r"(?<![\d ])\s*%|^%", name) and "weight" not in name.casefold():
        return None  # "Events (%)" are no events.
    words = " ".join(_WORD.findall(name[:LONGEST_NAME].casefold()))
    return next((role for role, p in _PATTERNS.items() if re.fullmatch(p, words)), None)


def other_kind_of_error(name: str, used_as: str) -> str | None:
    """The kind of error, "se", "var" or "sd", that a name suggests, unless it fits `used_as`."""
    words = set(re.split(r"[\W_\d]+", name.casefold()))
    kinds = [kind for kind, known in _ERROR_WORDS.items() if words & known]
    return kinds[0] if kinds and used_as not in kinds else None


def holds_ratios(name: str, values: Floats) -> bool:
    """Whether a column has odds, risk or hazard ratios, by its name and its values."""
    known = values[~np.isnan(values)]
    if role_of(name) != "ratio" or not len(known):
        return False
    return bool(known.min() > 0 and np.median(known) < LARGEST_USUAL_RATIO)


def columns_for(names: Iterable[str], *roles: str) -> list[str]:
    return [name for name in names if role_of(name) in roles]


def first_for(names: Iterable[str], *roles: str) -> str | None:
    return next(iter(columns_for(names, *roles)), None)


def unexplained(names: Iterable[str]) -> list[str]:
    """The columns whose names tell nothing, so that any may hold the quantity."""
    return [name for name in names if role_of(name) is None and name.casefold() != "year"]


def estimate_for(error: str, names: list[str]) -> str | None:
    """The column that an error, or an interval's end, belongs to, among columns of numbers."""
    # `lm_se` and `se_lm` name theirs.
    words = set(_WORD.findall(error.casefold()))
    for name in names:
        if set(_WORD.findall(name.casefold())) < words and role_of(name) != role_of(error):
            return name
    at = names.index(error)
    nearest = [*reversed(names[:at]), *names[at + 1 :]]
    weights = columns_for(nearest[:1], "weight")  # A fish's weight, rather than a study's.
    return next(iter([*columns_for(nearest, *ESTIMATES), *unexplained(nearest), *weights]), None)
