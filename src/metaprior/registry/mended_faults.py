"""Faults of earlier releases, so that `verify` can say why an old prior no longer agrees."""

from dataclasses import replace

from metaprior.formula.specification import Specification
from metaprior.formula.syntax_tree import callee, walk
from metaprior.model import Model
from metaprior.priors.sources import Sources

OLD_REACH = 1_000
"""In SDs: about where the normals that stood for Student's t ended in metaprior 0.1."""


def has_data_of(sources: Sources, spec: Specification) -> bool:
    """Whether the model's studies are the prior's, as its own release hashed them."""
    forms = [spec]
    if sources.first_format == 1:
        several_rows = tuple(g for g in spec.groups if g.count < spec.rows)
        forms += [_without_rounding(spec), replace(spec, groups=several_rows)]
    return any(form.data_hash() == sources.data_hash for form in forms)


def _without_rounding(spec: Specification) -> Specification:
    return replace(spec, response=spec.response.without_rounding())


def mended_faults(sources: Sources, model: Model, *, same_data: bool) -> tuple[str, ...]:
    """Those that the prior's release had, and that its model meets."""
    if sources.first_format > 1:
        return ()
    spec, found = model.spec, []
    if not same_data:
        notes = model.data.attrs.get("notes")
        return (f"It read some files wrongly. Now: {' '.join(notes)}",) if notes else ()
    if any(callee(node) in ("B", "binary") for node in walk(spec.formula.right)):
        found.append("B() gave a new study the first level's prior, whatever its own level.")
    recorded = dict(sources.priors)
    single_rows = [g for g in (*spec.groups, *spec.row_terms) if g.count == spec.rows]
    if recorded.get("tau") == "0.0" and any(g.key not in recorded for g in single_rows):
        found.append("tau = 0 also took out a term with one row a group, and so all heterogeneity.")
    if spec.data_hash() != sources.data_hash == _without_rounding(spec).data_hash():
        found.append("It took float noise between tied values for their spread.")
    if spec.reach > OLD_REACH:
        found.append("Under Student's t, a very wild study still set the spread.")
    mixtures = any(p.distribution and p.distribution.size > 1 for p in spec.priors.values())
    if sources.method == "nuts" and mixtures:
        found.append("Under a mixture prior, NUTS could settle in the wrong mode.")
    return tuple(found)
