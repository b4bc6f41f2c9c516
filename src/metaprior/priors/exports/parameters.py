"""Whether a prior may be written as a parameter that means one thing, such as JABBA's r.

All that a prior knows of its subject is two labels, `quantity` and `units`. It is refused where
either says that it is for something else, and taken at the user's word where neither does.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from types import MappingProxyType

from metaprior.common.arguments import one_of
from metaprior.common.errors import MetapriorError
from metaprior.priors.base import BasePrior

PER_YEAR, MASS, NUMBER = "per year", "a mass", "a pure number"
# The first pattern that fits gives the kind. Units that fit none say nothing.
KINDS_OF_UNITS = MappingProxyType(
    {
        MASS: r"([mk]?g|[km]?t|lbs?|(kilo)?grams?|tonnes?|tons?)((/| per )(year|yr|y))?",
        PER_YEAR: r"(1? ?/ ?|per )(years?|yr|y|a|annum)|(years?|yr|y|a) ?\^?\(?(-1|⁻¹)\)?",
        "another rate": r".*(/|\bper\b|-1|⁻¹).*",
        "a length": r"[µμmck]?m|in|inch(es)?|(milli|centi)?met(re|er)s?",
        "a time": r"h|hours?|d|days?|weeks?|months?|years?|yrs?|y",
        "a percentage": r"%|per ?cent",
    }
)
# Words of a label that only say that it holds results.
FILLER = re.compile("y|yi|x|theta|values?|estimate|est|mean|median|hat|prior")
# Quantities that studies often report, and that none of these programs takes. A log is one.
FOREIGN = re.compile(
    r"\b(log|ln|logit|new estimate|lm|l50|linf|loo|lmax|length|size|height|weight|mass|tm|tmax|age|"
    r"^m|natural mortality|bertalanffy|maturity|fecundity|steepness|survival|temperature|effect|"
    r"risk|odds|hazard|tau)\b"
)


@dataclass(frozen=True)
class Parameter:
    name: str
    meaning: str
    """A quantity that is always accepted for it."""
    words: str = ""
    """A pattern for other ways to say that, in lower case with spaces between the words."""
    units: str | None = NUMBER
    """Their kind; None for any."""

    def is_called(self, label: str) -> bool:
        if _telling_words(re.split(r" (?:of|for) ", label)[0]) == [self.name.casefold()]:
            return True
        return bool(self.words and re.search(rf"\b({self.words})\b", label))


def chosen(
    program: str, prior: BasePrior, name: str | None, known: Sequence[Parameter]
) -> list[Parameter]:
    """The named parameter, or without one all that the prior may be for. Never none."""
    by_name = {parameter.name: parameter for parameter in known}
    named = by_name[one_of(f"{program} parameter", name, by_name)] if name else None
    label, kind = _words(prior.quantity or ""), _kind(prior.units)
    meant = [p for p in known if label == _words(p.meaning)]
    if not meant and not FOREIGN.search(label):
        meant = [p for p in known if p.is_called(label)]
    silent = not _telling_words(label)
    # A column's name is often a private code, so one that we do not know rules nothing out.
    coded = _is_column(prior) and not FOREIGN.search(label)
    if not meant and named and (silent or coded):
        meant = [named]
    elif not meant and silent:
        meant = [p for p in known if p.units]
    if label == "k" and not named:
        # Von Bertalanffy's growth rate is K too.
        meant = []
    fitting = [p for p in meant if kind is None or p.units in (None, kind)]
    found = [p for p in fitting if named in (None, p)]
    if not found:
        raise _refusal(program, prior, named, known, unclear=coded or label == "k")
    return found


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def _telling_words(label: str) -> list[str]:
    return [word for word in _words(label).split() if not FILLER.fullmatch(word)]


def _kind(units: str | None) -> str | None:
    text = (units or "").strip().casefold()
    return next((kind for kind, form in KINDS_OF_UNITS.items() if re.fullmatch(form, text)), None)


def _is_column(prior: BasePrior) -> bool:
    """Whether the quantity is only the name of a column on the formula's left side."""
    left = (prior.sources.formula or "").partition("~")[0]
    return bool(prior.quantity and prior.quantity in left)


def _refusal(
    program: str,
    prior: BasePrior,
    named: Parameter | None,
    known: Sequence[Parameter],
    unclear: bool,
) -> MetapriorError:
    units = f" in {prior.units}" if prior.units else ""
    subject = f"This prior is for {prior.quantity or 'a quantity'}{units}"
    example = named or known[0]
    if named:
        needs = "" if named.units is None else f" ({named.units})"
        cause = f"but {program}'s {named.name} is {named.meaning}{needs}"
    else:
        takes = "; ".join(f"{p.name}, {p.meaning}" for p in known[:3])
        cause = f"which is none of {program}'s parameters ({takes}{'; ...' if known[3:] else ''})"
    if unclear and not named and _kind(prior.units) is None:
        return MetapriorError(
            f"{subject}, which does not say what parameter of {program} it is. If it is one, name "
            f"it, as in '{program.lower()}:{example.name}'."
        )
    return MetapriorError(
        f"{subject}, {cause}. Export it to stan, jags or ss3, which take any quantity. If only the "
        f"label is wrong, correct it: prior.replace(quantity={example.meaning!r}, units=None)."
    )
