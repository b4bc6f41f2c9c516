"""What a prior rests on, and what was lost if it was approximated."""

from dataclasses import dataclass
from textwrap import shorten

from metaprior.common.errors import counted, listed
from metaprior.common.number_formats import figure, percent

type Scalar = str | int | float | bool | None
type Selection = tuple[tuple[str, tuple[Scalar, ...]], ...]

FORMAT_VERSION = 3
"""That of a saved prior."""
PATIENTS, EXPOSURE, OBSERVATIONS = "patients", "exposure", "observations"
_WORTH_SAYING = 1e-6  # Less than this on impossible values will never be drawn.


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
    given: tuple[tuple[str, str], ...] = ()
    """`tree` and `covariance`, if the model had them, each with a hash of its part in the fit."""
    tree: str | None = None
    """Newick text of the studies' species and the new study's, with depths from the whole tree's
    root. None if there was no tree, or it was given as a matrix."""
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

    def for_study(self, at: tuple[tuple[str, Scalar], ...]) -> "Sources":
        """`replace(self, at=at)`, in a sixth of the time: a table of priors needs it for each."""
        copy = object.__new__(Sources)
        vars(copy).update(vars(self), at=at)
        return copy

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
        parts = [f"{studies}: {self.formula}"]
        if self.given:
            parts.append("with a given " + " and ".join(name for name, _ in self.given))
        if at:
            parts.append(f"at {at}")
        return ", ".join(parts)

    def short_steps(self) -> list[str]:
        """The steps for reading. A vague part can make one very long."""
        return [shorten(step, 120, placeholder=" ...)") for step in self.steps]


def described(selection: Selection) -> str:
    """'sea=Baltic and id!=h01, h02'."""
    return " and ".join(
        f"{name}={listed(['(blank)' if value is None else value for value in values])}"
        for name, values in selection
    )


@dataclass(frozen=True)
class Loss:
    """How an approximation differs from the exact prior. Print it for a sentence.

    Examples:
        >>> round(mp.Prior("Gamma(8, 2)").approximate("LogNormal", 1).loss.quantile_error, 2)
        0.08
    """

    quantile_error: float
    """The largest error of a quantile from 2.5% to 97.5%, as a share of the 95% interval's width;
    in natural units or on the link scale, whichever is worse."""
    exact_interval: tuple[float, float]
    interval: tuple[float, float]
    tails: tuple[float, float]
    """The probability below the exact 0.1% quantile and above the exact 99.9% one."""
    outside: float
    """The probability of values that the exact prior rules out."""
    hides_infinite_sd: bool

    def __str__(self) -> str:
        width = self.exact_interval[1] - self.exact_interval[0]
        ends = [figure(end, width / 10) for end in (*self.interval, *self.exact_interval)]
        shares = self.quantile_error, *self.tails, self.outside
        error, lowest, highest, outside = (percent(share, fine=True) for share in shares)
        sentences = [
            f"Approximation: the largest error of a quantile from 2.5% to 97.5% is {error} of the "
            "95% interval's width.",
            "The interval is {} to {}; the exact one is {} to {}.".format(*ends),
            f"The lowest and highest 0.1% of the exact prior get {lowest} and {highest}.",
        ]
        if self.outside > _WORTH_SAYING:
            sentences.append(f"{outside} falls on impossible values.")
        if self.hides_infinite_sd:
            sentences.append("The exact prior's tails are so heavy that its SD is infinite.")
        return " ".join(sentences)
