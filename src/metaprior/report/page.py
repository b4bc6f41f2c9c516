"""`Fit.report`: the page itself."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import jinja2

from metaprior import __version__
from metaprior.checks.check import run_checks
from metaprior.checks.sensitivity import try_priors
from metaprior.common import files
from metaprior.common.errors import MetapriorError
from metaprior.formula import description
from metaprior.prediction.fitted import BaseFit
from metaprior.prediction.new_study import At, described, prior_at
from metaprior.priors.prior import Prior
from metaprior.report import tabulation, wording
from metaprior.report.figures import pictures


def write_report(
    fit: BaseFit,
    path: str | PathLike[str],
    at: At,
    labelled: Prior | None = None,
    columns: Sequence[str] | None = None,
) -> Path:
    """`labelled` stands in for the fit's own prior at `at`; `columns` go to the check."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise MetapriorError(f"A report is a web page, so end its name in .html, unlike {path}.")
    files.require_writable(path, files.REPORT)
    spec, prior = fit.model.spec, labelled or prior_at(fit, at)
    check, sensitivity = run_checks(fit, columns), try_priors(fit, at=at)
    where = described(spec, at)
    title = f"Prior for {prior.quantity or 'the value'} in a new study"
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("metaprior.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        title=title if labelled else f"{title} {where}".strip(),
        prior=prior,
        median=wording.amount(prior, prior.median()),
        intervals={level: wording.interval(prior, level / 100) for level in (95, 80, 50)},
        worth=spec.response.worth(prior),
        basis=description.pooled(spec) + prior.sources.origin(", from"),
        assumption=description.assumption(spec),
        check=check,
        sensitivity=sensitivity,
        pictures=list(pictures(fit, at, prior, check, sensitivity)),
        coverage=tabulation.coverage(check),
        columns=tabulation.columns(check),
        choices=tabulation.choices(sensitivity),
        studies=tabulation.studies(fit, check),
        hyperparameters=tabulation.hyperparameters(fit),
        code=wording.code(spec, prior),
        methods=wording.methods(fit, where, prior, check, sensitivity),
        layers=description.layers(spec),
        engine=fit.engine,
        version=__version__,
    )
    return files.write(path, page, files.REPORT)
