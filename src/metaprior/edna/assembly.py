"""From a user's tables and priors to a joint model, with notes on what was left out."""

from collections.abc import Iterable

from metaprior.common.errors import counted, listed
from metaprior.edna.catch_families import FAMILIES, family_named
from metaprior.edna.controls import without_controls
from metaprior.edna.covariates import origin_notes, require_distinct_effects, site_design
from metaprior.edna.extra_columns import check_columns, without_ignored
from metaprior.edna.model import JointModel
from metaprior.edna.priors import Written, chosen_priors, is_flat
from metaprior.edna.survey import Table, read_survey, table_of
from metaprior.tables.labels import values_of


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

    Examples:
        >>> catches, pcr = mp.edna.simulate([0.1, 1, 10], seed=0)
        >>> mp.edna.joint_model(catches, pcr, family="poisson", p10="Beta(1, 40)")
        Joint eDNA model of 3 sites
          60 traditional samples, poisson
          ...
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
    whole = not FAMILIES[family].continuous
    survey = read_survey(catches, pcr, whole=whole, reference_gear=reference_gear)
    design = site_design(survey.sites, tables.get("covariates"), formula)
    notes += left_out + check_columns(catches, pcr, tables.get("covariates"), design.variables)
    if "alpha" in priors:
        notes += origin_notes(design)
    else:
        require_distinct_effects(design)
    if not FAMILIES[family].has_phi:
        del priors["phi"]
        if phi is not None:
            notes.append("The Poisson has no phi, so that prior is not used.")
    only = [site for site, both in zip(survey.sites, survey.paired, strict=True) if not both]
    if only:
        notes.append(f"eDNA samples only at {counted(len(only), 'site')}: {listed(only)}.")
    return JointModel(survey, design, family, priors, tuple(notes), is_flat(mu))
