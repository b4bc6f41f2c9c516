"""Leave-one-out cross-validation between joint models of one survey."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats, log_sum_exp, normalised, slices
from metaprior.common.errors import MetapriorError
from metaprior.edna.catch_families import FAMILIES
from metaprior.edna.model import JointFit
from metaprior.inference.reweighting.trust import doubt

AT_ONCE = 2**22
"""Log likelihoods, which take 32 MB. Smoothing fewer at a time would cost more calls."""


def compare(fits: Mapping[str, JointFit] | Iterable[JointFit]) -> pd.DataFrame:
    """Rank fits of one survey by how well each predicts a sample that is left out (PSIS-LOO).

    Give a dict of fits by name, or a list, which is named by family. The best comes first.
    `elpd_diff` is a fit's distance from the best, and `dse` the standard error of that.
    `unreliable` counts the samples whose weights cannot be trusted, which tend to flatter a fit.

    Examples:
        >>> survey = mp.edna.simulate(np.geomspace(0.02, 20, 16), seed=0)
        >>> models = [mp.edna.joint_model(*survey, family=f) for f in ("poisson", "negbin")]
        >>> mp.edna.compare([model.fit(1, progress=False) for model in models]).index[0]
        'negativebinomial'
    """
    given = list(fits.values() if isinstance(fits, Mapping) else np.ravel(np.array(fits, object)))
    if len(given) < 2 or not all(isinstance(fit, JointFit) for fit in given):
        raise MetapriorError("Give two or more fits, each from joint_model(...).fit().")
    names = list(fits) if isinstance(fits, Mapping) else [fit.model.family for fit in given]
    if len(set(names)) < len(names):
        raise MetapriorError(
            "Two fits have one family. Name them: compare({'a': fit, 'b': other})."
        )
    if len({FAMILIES[fit.model.family].continuous for fit in given}) > 1:
        raise MetapriorError(
            "The gamma gives densities and the other families probabilities, so LOO cannot compare "
            "them. Use the gamma for continuous catches, and the others for counts."
        )
    if any(not _samples(fit).equals(_samples(given[0])) for fit in given):
        raise MetapriorError("LOO compares fits of the same samples, in the same order.")
    elpd, doubts = np.stack([_pointwise(fit) for fit in given], axis=1)
    gaps, root = elpd - elpd[elpd.sum(axis=1).argmax()], np.sqrt(elpd.shape[1])
    table = {
        "elpd": elpd.sum(axis=1),
        "se": elpd.std(axis=1, ddof=1) * root,
        "elpd_diff": gaps.sum(axis=1),
        "dse": gaps.std(axis=1, ddof=1) * root,
        "unreliable": (doubts > 1).sum(axis=1),
    }
    return pd.DataFrame(table, names).sort_values("elpd", ascending=False)


def _samples(fit: JointFit) -> pd.DataFrame:
    survey = fit.model.survey
    return pd.concat([survey.catches[["site", "count"]], survey.pcr])


def _pointwise(fit: JointFit) -> Floats:
    """Each sample's elpd and the doubt of its weights, computed once for samples that are alike."""
    from arviz_stats.base import array_stats

    parts = []
    for samples in (fit.model.survey.catches, fit.model.survey.pcr):
        kinds = samples.groupby(list(samples), sort=False).ngroup().to_numpy()
        distinct, results = samples.drop_duplicates(), []
        for piece in slices(len(distinct), len(fit.draws("p10")), budget=AT_ONCE):
            each = fit.log_likelihood(distinct.iloc[piece]).T
            smoothed, _ = array_stats.psislw(each)
            results.append([log_sum_exp(smoothed + each), doubt(normalised(-each), unseen=0)])
        parts.append(np.hstack(results)[:, kinds])
    return np.hstack(parts)
