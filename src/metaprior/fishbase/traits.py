"""The five traits, and the collections that hold them."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from metaprior.common.errors import MetapriorError, suggestion
from metaprior.tables.labels import folded

PREFIX = "fishbase-"
SPECIES = f"{PREFIX}species"
LEFT_OUT = f"{PREFIX}left-out"
RANKS = ("order", "family", "genus", "species")
ESTIMATED_LMAX = "estimated_lmax"
"""The column of the species that has a value where the studies overruled FishBase's maximum."""


class Flag(NamedTuple):
    """Why a record is left out: FishBase's column has one of these values, in any letter case."""

    reason: str
    column: str
    values: tuple[str, ...]


CAPTIVE = Flag("captive", "GrowthEnviron", ("captivity",))
# Whether the pair of Linf and K lies outside the expected ellipse. It says nothing of M.
DOUBTFUL_GROWTH = Flag("marked doubtful by FishBase", "Auxim", ("doubtful",))
# In spite of its name, "Yes" means that M is doubtful. A release may store it as a truth value.
DOUBTFUL_M = Flag(DOUBTFUL_GROWTH.reason, "Mquality", ("yes", "true", "1", "-1"))


@dataclass(frozen=True)
class Trait:
    name: str
    """Also the collection's column of values."""
    quantity: str
    units: str
    table: str
    """FishBase's table. The fields below are its columns."""
    value: str
    references: tuple[str, ...]
    """The first that is filled in is the row's source."""
    length_type: str | None = None
    bounds: tuple[str, str] | None = None
    companions: tuple[str, ...] = ()
    """Figures estimated along with the value. A record is a repeat only if they agree too."""
    method: str | None = None
    flags: tuple[Flag, ...] = ()
    most_lmax: float = inf
    """The largest possible value, as a multiple of the species' maximum length."""
    uses_size: bool = False
    """Whether `size` joins maximum length as a moderator. It does where it predicts better."""
    sharks_apart: bool = False
    """Whether sharks and rays get a model of their own, because they vary far less."""

    @property
    def collection(self) -> str:
        return PREFIX + self.name


LM = Trait(
    name="lm",
    quantity="length at maturity",
    units="cm",
    table="maturity",
    value="Lm",
    references=("LengthMatRef", "MaturityRefNo"),
    length_type="Type1",
    bounds=("LengthMatMin", "LengthMatMin2"),
    most_lmax=1,
    uses_size=True,
    sharks_apart=True,
)
TM = Trait(
    name="tm",
    quantity="age at maturity",
    units="years",
    table="maturity",
    value="tm",
    references=("AgeMatRef", "MaturityRefNo"),
    bounds=("AgeMatMin", "AgeMatMin2"),
    uses_size=True,
)
LINF = Trait(
    name="linf",
    quantity="asymptotic length",
    units="cm",
    table="popgrowth",
    value="Loo",
    references=("PopGrowthRef",),
    length_type="Type",
    companions=("K",),
    flags=(CAPTIVE, DOUBTFUL_GROWTH),
    # An asymptote is extrapolated, so it may well lie above the longest fish on record.
    most_lmax=3,
)
K = Trait(
    name="k",
    quantity="growth rate K",
    units="1/year",
    table="popgrowth",
    value="K",
    references=("PopGrowthRef",),
    companions=("Loo",),
    flags=(CAPTIVE, DOUBTFUL_GROWTH),
)
M = Trait(
    name="m",
    quantity="natural mortality M",
    units="1/year",
    table="popgrowth",
    value="M",
    references=("MRef", "PopGrowthRef"),
    method="MethodM",
    flags=(CAPTIVE, DOUBTFUL_M),
)
TRAITS = (LM, TM, LINF, K, M)


def trait_held_by(collection: str | None) -> Trait | None:
    return next((trait for trait in TRAITS if folded(collection) == trait.collection), None)


def find_trait(name: object) -> Trait | None:
    """By its own name or its collection's."""
    return trait_held_by(PREFIX + folded(name).removeprefix(PREFIX))


def trait_named(name: object) -> Trait:
    if trait := find_trait(name):
        return trait
    raise MetapriorError(
        f"FishBase has no trait {name!r}. {suggestion(name, (t.name for t in TRAITS))}"
    )
