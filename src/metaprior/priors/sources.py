"""What a prior rests on."""

from dataclasses import dataclass
from textwrap import shorten

from metaprior.common.errors import counted, listed

type Scalar = str | int | float | bool | None
type Selection = tuple[tuple[str, tuple[Scalar, ...]], ...]

FORMAT_VERSION = 3
"""That of a saved prior."""
PATIENTS, EXPOSURE = "patients", "exposure"


@dataclass(frozen=True)
class Sources:
    """All that is needed to cite a predicted prior and to compute it again."""

    formula: str | None = None
    priors: tuple[tuple[str, str], ...] = ()
    """Every key of the model's `priors` with its text at full precision."""
    default_priors: tuple[str, ...] = ()
    """The keys among `priors` that the user left to the defaults."""
    link: str | None = None
    heterogeneity: str = "normal"
    method: str | None = None
    at: tuple[tuple[str, Scalar], ...] = ()
    """The new study's moderators and known groups."""
    studies: tuple[str, ...] = ()
    """The studies' ids."""
    data_hash: str | None = None
    """SHA-256 of the numbers and groups that the model saw."""
    collection: str | None = None
    revision: int | None = None
    where: Selection = ()
    """The selection: each column with the values that were allowed."""
    citations: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    """What was done to the prior after it was predicted, such as an approximation."""
    held: float | None = None
    """For counts, all the patients or exposure in the studies and in any updates."""
    first_format: int = FORMAT_VERSION
    """The version of the saved format at the time when the prior was made."""

    def origin(self, lead: str = " of") -> str:
        """' of herring-lm (revision 1), where sea=Baltic', or nothing."""
        where = f", where {described(self.where)}" if self.where else ""
        return (
            f"{lead} {self.collection} (revision {self.revision}){where}" if self.collection else ""
        )

    def summary(self) -> str:
        """The studies and the model in a line; empty for a prior that was not predicted."""
        if not self.formula:
            return ""
        studies = counted(len(self.studies), "study", "studies") + self.origin()
        at = ", ".join(f"{name} = {value}" for name, value in self.at)
        return f"{studies}: {self.formula}" + (f", at {at}" if at else "")

    def short_steps(self) -> list[str]:
        """The steps for reading. A vague part can make one very long."""
        return [shorten(step, 120, placeholder=" ...)") for step in self.steps]


def described(selection: Selection) -> str:
    """'sea=Baltic and id!=h01, h02'."""
    return " and ".join(
        f"{name}={listed(['(blank)' if value is None else value for value in values])}"
        for name, values in selection
    )
