"""Formulas compared by how well each predicts the studies that it has not seen."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from metaprior.checks.tied_rows import joined
from metaprior.common.errors import MetapriorError
from metaprior.formula.specification import Specification, as_table
from metaprior.formula.specify import specify
from metaprior.inference.methods import infer
from metaprior.inference.posterior import Posterior
from metaprior.prediction.fitted import BaseFit, BaseModel
from metaprior.prediction.leave_out import ROUGH, leave_out, natural_scores, quickest, sets_of
from metaprior.tables.cell_checks import filled_levels

type Contender = str | BaseModel | BaseFit


def compare(
    models: Sequence[Contender] | Mapping[str, Contender],
    data: pd.DataFrame | None = None,
    *,
    by: str | None = None,
) -> pd.DataFrame:
    """Rank models of the same studies by their leave-one-out log score, the best first.

    Args:
        models: Formulas, `Model`s or `Fit`s; in a dict, to name them.
        data: The studies, where `models` has formulas.
        by: A column whose groups are left out whole. Use it where the new study will come from a
            new group, since a row is easy to predict from its own group's other rows. Rows
            whose errors are tied in any of the models are always left out together.

    Returns:
        For each model: `log_score`, in natural units so that `y` and `log(y)` compare; its
        `difference` from the best, and the standard error `se` of that; the `coverage` of 95%
        intervals; the `rows` that every model could predict, which alone are scored; and how many
        rows go unscored because this model's figures for them were too `rough`. A difference under
        two standard errors decides nothing.

    Examples:
        >>> table = mp.compare(["lm ~ 1", "log(lm) ~ (1|sea)"], mp.Registry().studies("herring-lm"))
        >>> table["difference"].round().to_dict()
        {'log(lm) ~ (1|sea)': 0.0, 'lm ~ 1': -42.0}
    """
    if not isinstance(models, Mapping | list | tuple) or len(models) < 2:
        raise MetapriorError("Give a list of two or more formulas, models or fits to compare.")
    contenders = models.values() if isinstance(models, Mapping) else models
    fitted = [_fitted(contender, data) for contender in contenders]
    specs = [posterior.spec for posterior, _ in fitted]
    names = list(models) if isinstance(models, Mapping) else _names(specs)
    for name, spec in zip(names, specs, strict=True):
        if not spec.response.same_results(specs[0].response):
            raise MetapriorError(
                f"{name!r} and {names[0]!r} are not fitted to the same results, so their scores do "
                "not compare. Give them the same rows in the same order, all as counts or all as "
                "values."
            )
    codes = np.arange(specs[0].rows) if by is None else filled_levels(fitted[0][1], by)[0]
    if any(spec.response.shared for spec in specs):
        codes = joined([codes, *map(sets_of, specs)])
        if not codes.any():
            raise MetapriorError(
                "Correlated errors tie all the groups together, so none can be left out. Compare "
                "by a column whose groups hold whole sets of correlated rows, or without by=."
            )
    held = [leave_out(posterior, codes) for posterior, _ in fitted]
    scores = np.array([natural_scores(*pair) for pair in zip(specs, held, strict=True)])
    common = ~np.isnan(scores).any(axis=0)
    units = np.unique(codes[common])
    if len(units) < 2 and any((each.method == ROUGH).any() for each in held):
        raise MetapriorError(
            "Too few studies can be scored: a model's draws do not reach its posterior without "
            "them. Compare the log scores of fit.check(nuts_refits=100), which samples anew."
        )
    if len(units) < 2:
        raise MetapriorError(
            "Too few studies can be predicted from the others by every model. Drop the formula "
            "with the most coefficients."
        )
    by_unit = np.array([np.bincount(codes, np.where(common, row, 0))[units] for row in scores])
    behind = by_unit - by_unit[by_unit.sum(axis=1).argmax()]
    table = {
        "log_score": by_unit.sum(axis=1),
        "difference": behind.sum(axis=1),
        "se": behind.std(axis=1, ddof=1) * np.sqrt(len(units)),
        "coverage": [each.averaged(each.inside(0.95))[units].mean() for each in held],
        "rows": common.sum(),
        "rough": [(each.method == ROUGH)[codes].sum() for each in held],
    }
    index = pd.Index(names, name="model")
    return pd.DataFrame(table, index).sort_values("log_score", ascending=False, kind="stable")


def _fitted(contender: Contender, data: pd.DataFrame | None) -> tuple[Posterior, pd.DataFrame]:
    if isinstance(contender, str):
        if data is None:
            raise MetapriorError("Formulas need their studies: mp.compare([...], data).")
        table = as_table(data)
        return infer(specify(contender, table, {}), seed=0).posterior, table
    if isinstance(contender, BaseModel):
        return infer(contender.spec, seed=0).posterior, contender.data
    if isinstance(contender, BaseFit):
        return quickest(contender.posterior), contender.model.data
    given = type(contender).__name__
    raise MetapriorError(f"Cannot compare a {given}. Give formulas, models or fits.")


def _names(specs: Sequence[Specification]) -> list[str]:
    texts = [spec.formula.text for spec in specs]
    return [f"{t} ({n})" if texts.count(t) > 1 else t for n, t in enumerate(texts, 1)]
