"""All that the density needs of a survey, as arrays, so that one compiled model serves many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metaprior.common.arrays import Floats
from metaprior.edna.catch_families import FAMILIES
from metaprior.edna.priors import BETA_SPREAD
from metaprior.edna.survey import Survey
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.priors.prior import Prior

# A flat prior tapers off at this multiple of the largest catch rate, or `mu` could overflow.
FLAT_REACH = 1000

type Coords = Mapping[str, Sequence]


@dataclass(frozen=True)
class Structure:
    """What surveys must share for one compiled model to serve them."""

    family: str
    priors: tuple[tuple[str, Prior], ...]
    flat_mu: bool
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    """Of each array but the tally."""


def packed(
    survey: Survey, design: DesignMatrix, family: str, priors: Mapping[str, Prior], flat_mu: bool
) -> tuple[Structure, Floats, Coords]:
    """The survey's totals, the centres of the default priors, and where the sampler starts.

    They form one vector, since each further `pm.Data` adds half a second to nutpie's compilation.
    """
    catches, unwhitening = survey.catches, _unwhitening(survey, design, priors.get("alpha"))
    whitened = design.matrix @ unwhitening
    empty = (catches["count"] == 0) & FAMILIES[family].continuous
    seen = catches.loc[catches["count"] > 0, "count"]
    arrays: dict[str, ArrayLike] = {
        "unwhitening": unwhitening,
        "whitened_covariates": whitened,
        "offset": design.offset,
        "paired": survey.paired,
        "fished": np.flatnonzero(survey.paired),
        "positives": survey.totals(survey.pcr, "positives"),
        "replicates": survey.totals(survey.pcr, "replicates"),
        "log_catch_rate": np.log(survey.catch_rate),
        "flat_reach": FLAT_REACH * (catches["count"] / catches["effort"]).max(),
        "cells": _cells(catches[~empty]),
        "empty_cells": _cells(catches[empty]),
        "least_catch": survey.least_catch,
        "sum_of_logs": np.log(seen).sum(),
        **_start(survey, whitened, design.offset),
    }
    shapes = tuple((name, np.shape(values)) for name, values in arrays.items())
    # Each distinct catch, and how often it was seen. This comes last, as its length is free.
    tally = np.column_stack(np.unique(seen, return_counts=True))
    vector = np.concatenate([*map(np.ravel, arrays.values()), tally.ravel()], dtype=float)
    coords = {"site": survey.sites, "gear": survey.gears, "coefficient": design.columns}
    return Structure(family, tuple(priors.items()), flat_mu, shapes), vector, coords


def _cells(samples: pd.DataFrame) -> Floats:
    """A column for the samples that share an expected catch: site, gear, effort, number, total."""
    totals = samples.groupby(["site", "gear", "effort"])["count"].agg(["size", "sum"])
    return totals.reset_index().to_numpy(dtype=float).T


def _start(survey: Survey, whitened: Floats, offset: Floats) -> dict[str, ArrayLike]:
    """Near the data, in whatever units the catches, efforts and covariates are."""
    paired = survey.paired
    caught, effort = (survey.totals(survey.catches, name) for name in ("count", "effort"))
    log_mu = np.log((caught + survey.least_catch / 2) / np.where(paired, effort, 1))
    hits, trials = (survey.totals(survey.pcr, name) for name in ("positives", "replicates"))
    z = np.log((hits + 0.5) / (trials - hits + 0.5))
    beta = np.median((log_mu - z - offset)[caught > 0])
    by_gear = survey.catches.groupby("gear")[["count", "effort"]].sum()
    log_rates = np.log(by_gear["count"] / by_gear["effort"]).to_numpy()
    # The rough precision of a site's own log(mu): from catches with a phi of 1, and from its PCR.
    samples = survey.totals(survey.catches)
    events = caught / survey.least_catch + 1
    information = events * samples / (events + samples) + hits * (1 - hits / trials)
    return {
        "start_log_mu": np.where(paired, log_mu, z + beta + offset),
        "information": information,
        "start_whitened": np.linalg.lstsq(whitened, np.full(len(z), beta))[0],
        "start_mean": log_mu[paired].mean(),
        "start_log_q": log_rates[1:] - log_rates[0],
    }


def _unwhitening(survey: Survey, design: DesignMatrix, prior: Prior | None) -> Floats:
    """From coefficients of orthogonal unit covariates to `alpha`, so raw covariates sample well."""
    matrix = design.matrix
    if prior is None:
        ridge = matrix / (BETA_SPREAD * np.sqrt(len(matrix)))
    else:
        low, high = prior.interval(0.68)  # Two SDs wide, even where the prior has no SD.
        ridge = np.eye(matrix.shape[1]) * 2 / (high - low)
    root = np.linalg.qr(np.vstack([matrix[survey.paired], ridge]), mode="r")
    return np.linalg.inv(root) * np.sqrt(survey.paired.sum())
