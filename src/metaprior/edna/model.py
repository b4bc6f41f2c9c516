"""The joint model of catches and eDNA detections, before it is fitted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.common.errors import ConvergenceError, counted, listed
from metaprior.edna.columns import check_columns, without_ignored
from metaprior.edna.controls import without_controls
from metaprior.edna.covariates import origin_notes, require_distinct_effects, site_design
from metaprior.edna.families import family_named
from metaprior.edna.fit import JointFit
from metaprior.edna.priors import Written, chosen_priors, is_flat, stated
from metaprior.edna.sufficient import sufficient_arrays
from metaprior.edna.survey import Survey, Table, read_survey, table_of
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.priors.prior import Prior
from metaprior.tables.select import values_of

if TYPE_CHECKING:
    import pymc as pm

# No sound fit expects this many times the catch that was seen, at its median site.
RUNAWAY = 10


def joint_model(
    catches: Table,
    pcr: Table,
    covariates: Table | None = None,
    formula: str | None = None,
    *,
    family: str = "negativebinomial",
    p10: Written | None = None,
    phi: Written | None = None,
    alpha: Written | None = None,
    mu: Written | None = None,
    reference_gear: object = None,
    controls: object = None,
    ignore: str | Iterable[str] = (),
) -> JointModel:
    """A model of traditional catches and eDNA detections at the same sites.

    Each table is a DataFrame, or a file that `mp.read_studies` reads. Each prior is an `mp.Prior`
    or its text, in natural units. Blanks and other controls are left out, and a further column
    that would change the model, such as a second species or year, is refused.

    Args:
        catches: A row for each traditional sample: `site`, `count`, and optionally `gear` and
            `effort`, to which the expected catch is proportional.
        pcr: A row for each water sample: `site`, `positives` and `replicates`. It may hold sites
            that have no catches.
        covariates: A row for each site: `site` and the columns of `formula`.
        formula: What changes the sensitivity of eDNA, such as `"salinity + filter_time"`.
        family: `"poisson"`, `"negativebinomial"`, or `"gamma"` for continuous catches.
        p10: The prior for the chance of a false positive in one replicate; Beta(1, 20).
        phi: The prior for the negative binomial's overdispersion or the gamma's shape;
            Gamma(0.25, 0.25).
        alpha: The prior for each coefficient of `formula`, as it is coded. The default is wide,
            and the same for any origin, units and coding of the covariates.
        mu: A prior for the expected catch at each site that has catches. By default the sites' log
            catch rates share a normal distribution, which is estimated. `"Flat"` gives eDNAjoint's
            model, in which `alpha` is Normal(0, 10) by default.
        reference_gear: The gear whose expected catch is `mu`; the first in sorted order.
        controls: The sites that are controls although their names leave it unclear, such as
            `["FB1"]`, or `[]` for none.
        ignore: Columns that do not matter, although they differ between samples.
    """
    family = family_named(family)
    priors = chosen_priors({"p10": p10, "phi": phi, "alpha": alpha, "mu": mu})
    tables = {
        "catches": table_of(catches, "catches", ("site", "count")),
        "pcr": table_of(pcr, "pcr", ("site", "positives", "replicates")),
    }
    if covariates is not None:
        tables["covariates"] = table_of(covariates, "covariates", ("site",))
    notes = [
        f"{name}: {note}" for name, table in tables.items() for note in table.attrs.get("notes", ())
    ]
    tables = without_ignored(tables, values_of(ignore))
    catches, pcr, left_out = without_controls(tables["catches"], tables["pcr"], controls)
    survey = read_survey(catches, pcr, whole=family != "gamma", reference_gear=reference_gear)
    design = site_design(survey.sites, tables.get("covariates"), formula)
    notes += left_out + check_columns(catches, pcr, tables.get("covariates"), design.variables)
    if "alpha" in priors:
        notes += origin_notes(design)
    else:
        require_distinct_effects(design)
    if family == "poisson":
        del priors["phi"]
        if phi is not None:
            notes.append("The Poisson has no phi, so that prior is not used.")
    if only := [site for site, both in zip(survey.sites, survey.paired, strict=True) if not both]:
        notes.append(f"eDNA samples only at {counted(len(only), 'site')}: {listed(only)}.")
    return JointModel(survey, design, family, priors, tuple(notes), is_flat(mu))


@dataclass(frozen=True, repr=False, eq=False)
class JointModel:
    """What `joint_model` returns. Print it to see its data and priors."""

    survey: Survey
    design: DesignMatrix
    family: str
    priors: Mapping[str, Prior]
    """`alpha` and `mu` are absent where they have their defaults, which are joint priors."""
    notes: tuple[str, ...]
    flat_mu: bool = False

    @property
    def detection_limit(self) -> float:
        """A gamma catch is never 0, so a recorded 0 is read as less than the least catch seen."""
        censored = self.family == "gamma" and (self.survey.catches["count"] == 0).any()
        return self.survey.least_catch if censored else 0.0

    def to_pymc(self) -> pm.Model:
        """The PyMC model that `fit` samples. Its priors and likelihoods are potentials."""
        from metaprior.edna.density import Structure, packed, pymc_model

        arrays = sufficient_arrays(self.survey, self.design, self.family, self.priors)
        structure = Structure.of(self.family, self.priors, self.flat_mu, arrays)
        return pymc_model(structure, packed(arrays), self._coords())

    def fit(self, seed: int | None = None, *, progress: bool = True) -> JointFit:
        """The posterior, by NUTS. A fit that cannot be trusted raises `ConvergenceError`."""
        from metaprior.edna.density import Structure
        from metaprior.edna.sampling import sample_joint

        arrays = sufficient_arrays(self.survey, self.design, self.family, self.priors)
        structure = Structure.of(self.family, self.priors, self.flat_mu, arrays)
        try:
            idata = sample_joint(structure, arrays, self._coords(), seed, progress=progress)
        except ConvergenceError as error:
            raise ConvergenceError(f"NUTS did not converge. {self._advice()}") from error
        fit = JointFit(self, idata)
        if self.flat_mu and np.quantile(_overshoot(fit), 0.975) > RUNAWAY:
            raise ConvergenceError(
                f"The expected catches ran far above the observed ones. {self._advice()}"
            )
        return fit

    def _coords(self) -> dict[str, tuple[str, ...]]:
        survey = self.survey
        return {"site": survey.sites, "gear": survey.gears, "coefficient": self.design.columns}

    def _advice(self) -> str:
        if self.flat_mu:
            return (
                "With few traditional samples at a site, a flat prior cannot hold mu. Leave out "
                "mu='Flat', so that the sites inform each other."
            )
        return "Give p10, phi and alpha tighter priors, or drop a covariate."

    def __repr__(self) -> str:
        survey = self.survey
        catches = f"{counted(len(survey.catches), 'traditional sample')}, {self.family}"
        if len(survey.gears) > 1:
            catches += f", by {listed(survey.gears)}; mu is for the first"
        if survey.has_effort:
            catches += "; mu is per unit of effort"
        lines = [
            f"Joint eDNA model of {counted(len(survey.sites), 'site')}",
            f"  {catches}",
            f"  {counted(len(survey.pcr), 'eDNA sample')}, sensitivity by "
            + listed(self.design.columns),
            *(
                f"  {line}"
                for line in stated(self.priors, np.log(survey.catch_rate), flat_mu=self.flat_mu)
            ),
            *(f"Note: {note}" for note in self.notes),
        ]
        if limit := self.detection_limit:
            lines.append(f"Note: A catch of 0 is read as less than {limit:g}, the least seen.")
        return "\n".join(lines)


def _overshoot(fit: JointFit) -> Floats:
    """For each draw, the expected catch over the observed, at the median site that had any."""
    survey = fit.model.survey
    effort = np.zeros((len(survey.gears), len(survey.sites)))
    np.add.at(effort, (survey.catches["gear"], survey.catches["site"]), survey.catches["effort"])
    expected = fit.draws("q") @ effort * fit.draws("mu")
    caught = survey.totals(survey.catches, "count")
    return np.median(expected[:, caught > 0] / caught[caught > 0], axis=1)
