"""The one immutable description of a model that both engines read."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.formula import defaults
from metaprior.formula.coefficients import LEVEL, all_coefficients, stated_coefficients, unbounded
from metaprior.formula.data_scale import DataScale
from metaprior.formula.degeneracy import with_rounding
from metaprior.formula.design_matrix import DesignMatrix, read_design
from metaprior.formula.groups import Group, read_groups, slopes_of, with_centred_slopes
from metaprior.formula.hyperpriors import Hyperprior, sd_prior
from metaprior.formula.response import Counts, Estimates, Response, read_response
from metaprior.formula.syntax import Formula, parse
from metaprior.priors.distributions.links import Link

type Heterogeneity = Literal["normal", "student_t"]


@dataclass(frozen=True, eq=False)
class Specification:
    """`theta[i] ~ Normal(x[i] @ beta + offset[i] + group effects, tau)`, and the data given it."""

    formula: Formula
    response: Response
    design: DesignMatrix
    groups: tuple[Group, ...]
    """The levels above the row, those with the fewest groups first."""
    row_terms: tuple[Group, ...]
    """Group terms with one row a group, which are `tau` under another name."""
    coefficients: tuple[Hyperprior, ...]
    """A prior for each column of the design."""
    prior_rows: Floats
    """Coefficient j's prior is about `prior_rows[j] @ beta`."""
    sds: Mapping[str, Hyperprior]
    """Each group's SD in order, then `tau`, then `sigma` if some errors are modelled."""
    heterogeneity: Heterogeneity
    reach: float = 0.0
    """How many SDs out the wildest study lies, under Student's t."""

    @property
    def link(self) -> Link:
        return self.response.link

    @property
    def rows(self) -> int:
        return len(self.design.matrix)

    @property
    def gaussian(self) -> bool:
        """Whether everything but the SDs and the coefficients' priors is normal."""
        return isinstance(self.response, Estimates) and self.heterogeneity == "normal"

    @property
    def hyperparameters(self) -> dict[str, Hyperprior]:
        """The priors by the name of each coefficient, then of each SD."""
        return dict(zip(self.design.columns, self.coefficients, strict=True)) | dict(self.sds)

    @property
    def priors(self) -> dict[str, Hyperprior]:
        """The same, by the keys that would state them."""
        return {prior.key or name: prior for name, prior in self.hyperparameters.items()}

    def tau(self, sds: Floats) -> Floats:
        """From values of all the SDs, along the last axis."""
        return sds[..., len(self.groups)]

    def sampling_variance(self, sds: Floats) -> Floats:
        """Each row's, for values of all the SDs along the last axis."""
        if isinstance(self.response, Counts) or "sigma" not in self.sds:
            return self.response.variance
        return self.response.variance + sds[..., -1:] ** 2 * self.response.share

    def take(self, rows: np.ndarray) -> "Specification":
        """The same model, with the very same priors, for some of the rows."""
        return replace(
            self,
            response=self.response.take(rows),
            design=self.design.take(rows),
            groups=tuple(group.take(rows) for group in self.groups),
            row_terms=tuple(group.take(rows) for group in self.row_terms),
        )

    def data_hash(self) -> str:
        """SHA-256 of the numbers and groups, at 32 bits so that machines' last digits drop out."""
        response, design = self.response, self.design
        if isinstance(response, Counts):
            data = [response.events, response.size]
        else:
            data = [response.y, response.y - response.y[0], response.variance, response.share]
        table = np.column_stack(
            [*data, design.matrix, design.offset, *(g.codes for g in self.groups)]
        )
        mantissa, exponent = np.frexp(table + 0.0)
        parts = (mantissa.astype("<f4"), exponent.astype("<i2"))
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def as_table(data: object) -> pd.DataFrame:
    """A table that later edits to the caller's own do not reach."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    try:
        if isinstance(data, Mapping | list):
            return pd.DataFrame(data)
    except ValueError as error:
        raise MetapriorError(f"Cannot make a table of these columns: {error}.") from error
    raise MetapriorError(
        f"The studies go in a DataFrame, not a {type(data).__name__}. For a file, use "
        "mp.read_studies(path)."
    )


def specify(
    formula: str,
    table: pd.DataFrame,
    priors: Mapping[str, object],
    link: str | None = None,
    heterogeneity: Heterogeneity = "normal",
) -> Specification:
    parsed = parse(formula)
    if heterogeneity not in ("normal", "student_t"):
        raise MetapriorError(f"heterogeneity is 'normal' or 'student_t', not {heterogeneity!r}.")
    if len(table) == 0:
        raise MetapriorError("The table has no studies. Check the selection that made it.")
    response, terms = read_response(parsed, table, link), parsed.terms()
    design = read_design(terms.common_terms, parsed, table)
    written = read_groups(terms.group_terms, parsed, table)
    sd_keys = ["tau", *(group.key for group in written)]
    if isinstance(response, Estimates) and response.share.any():
        sd_keys.append("sigma")
    centred_keys = [f"centred {key}" for key in _under_slopes(written)]
    _check_keys(priors, design, sd_keys + centred_keys)

    # Quadrature needs some variance of a row's own, so a level of single rows needs errors.
    has_errors = isinstance(response, Estimates) and not response.alone
    row_terms, given = _row_terms(written, priors, has_errors and heterogeneity == "normal")
    groups = tuple(group for group in written if group not in row_terms)
    groups, centred = with_centred_slopes(groups, row_terms, given)
    stated = stated_coefficients(design, given, response)
    if isinstance(response, Estimates):
        response = with_rounding(response, design, groups)

    spare_rows = len(table) - int(unbounded(design, stated).sum())
    levels: dict[str, Group | None] = {group.key: group for group in groups}
    levels["tau"] = None
    sds = {}
    spread = DataScale.of(response, design, heterogeneity == "student_t")
    # 1/tau is proper only where the rows leave a residual.
    only_sd = not groups and len(table) > len(design.columns)
    for name, group in levels.items():
        key = f"centred {name}" if name in centred else name
        if key in given:
            prior = sd_prior(key, given[key])
        else:
            prior = defaults.between_studies(
                response, spread, group, only_sd=only_sd, spare_rows=spare_rows
            )
        sds[name] = replace(prior, key=key) if name in centred else prior
    if isinstance(response, Estimates) and "sigma" in sd_keys:
        chosen = sd_prior("sigma", given["sigma"]) if "sigma" in given else None
        sds["sigma"] = chosen or defaults.missing_error(response, spread)
    coefficients, prior_rows = all_coefficients(response, design, stated, given, groups, sds)
    return Specification(
        parsed,
        response,
        design,
        groups,
        row_terms,
        coefficients,
        prior_rows,
        sds,
        heterogeneity,
        spread.reach,
    )


def _under_slopes(groups: tuple[Group, ...]) -> list[str]:
    """The keys of the SDs of varying intercepts whose groups also have a varying slope."""
    under = [group for group in groups if slopes_of(group, groups)]
    keys = [group.key for group in under]
    return [*keys, "tau"] if any(group.count == len(group.codes) for group in under) else keys


def _check_keys(priors: Mapping[str, object], design: DesignMatrix, sd_keys: list[str]) -> None:
    if not isinstance(priors, Mapping):
        raise MetapriorError("priors is a dict, such as {'tau': 'HalfNormal(0.5)'}.")
    if clash := set(design.terms) & set(sd_keys):
        raise MetapriorError(f"The model has an SD named {clash.pop()!r}. Rename that moderator.")
    valid = [*dict.fromkeys(design.terms), *sd_keys]
    others = {*design.columns, LEVEL, *(f"standardised {column}" for column in design.columns)}
    for key in priors:
        if key in valid or key in others:
            continue
        hint = suggestion(key, valid)
        lead = f"This model has no prior named {key!r}."
        if hint.startswith("Did"):
            lead += f" {hint}"
        raise MetapriorError(f"{lead} Its keys are {listed(valid, 50)}.")


def _row_terms(
    groups: tuple[Group, ...], priors: Mapping[str, object], can_be_level: bool
) -> tuple[tuple[Group, ...], dict[str, object]]:
    """The terms that are `tau`, and the priors with the key of such a term turned into `tau`."""
    given, merged = dict(priors), []
    single = [g for g in reversed(groups) if not g.slope and g.count == len(g.codes)]
    if single and "tau" in given and sd_prior("tau", given["tau"]).fixed == 0:
        # That takes out the row level, but not a term that the formula has in its place.
        stays = next((group for group in single if group.key in given), single[0])
        if can_be_level:
            single.remove(stays)
        else:
            del given["tau"]
    for group in single:
        if group.key in given and "tau" in given:
            continue
        merged.append(group)
        for lead in ("", "centred "):
            if lead + group.key in given:
                given[f"{lead}tau"] = given.pop(lead + group.key)
    return tuple(merged), given
