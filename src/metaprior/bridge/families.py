"""Bambi families whose response has more than the value: its error, trials or exposure.

They rest on `transform_backend_kwargs`, a hook that Bambi does not document.
"""

from dataclasses import dataclass
from typing import Any

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from metaprior.formula.response import Counts, Response, read_response
from metaprior.formula.syntax import Formula
from metaprior.priors.distributions.links import IDENTITY
from metaprior.tables.labels import matching_columns

# Our own names, since formulae cannot evaluate back-quoted ones in a response for new data.
RESPONSE_COLUMNS = ("value__", "size__", "share__")
RESPONSE = f"reported__({', '.join(RESPONSE_COLUMNS)})"


def reported(*columns: pd.Series) -> np.ndarray:
    return np.column_stack(columns)


def response_columns(response: Response) -> dict[str, np.ndarray]:
    values: tuple[np.ndarray, ...]
    if isinstance(response, Counts):
        values = (response.events, response.size, np.zeros(len(response.size)))
    else:
        values = (response.y, response.variance, response.share)
    return dict(zip(RESPONSE_COLUMNS, values, strict=True))


class Reported(bambi.Family):
    """What a study reported. An estimate's true value is integrated out; a count's is not.

    `scales` holds weights and multiples of `tau`, for heterogeneity that is a mixture of normals.
    """

    def __init__(
        self,
        formula: Formula,
        response: Response,
        scales: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.formula, self.response, self.scales = formula, response, scales
        if isinstance(response, Counts):
            name, link = str(response.kind), response.link.name
            parameters, dist = (["p"], pm.Binomial) if name == "binomial" else (["mu"], pm.Poisson)
        else:
            name, link = "estimate", "identity"
            parameters = ["mu", "tau", *["sigma"] * bool(response.share.any())]
            dist = pm.Normal if scales is None else pm.NormalMixture
        likelihood = bambi.Likelihood(f"Reported {name}", parameters, parameters[0], dist)
        super().__init__(name, likelihood, link)
        if link == "cloglog":
            use_log_odds(self)

    def transform_backend_kwargs(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        # Bambi squeezes the response, which would lose the row of a single study.
        value, size, share = np.reshape(kwargs.pop("observed"), (-1, 3)).T
        observed = {"observed": value, "dims": kwargs.pop("dims")}
        return self.transform_kwargs(kwargs | {"size": size, "share": share}) | observed

    def transform_kwargs(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """The likelihood's arguments, from tensors or from arrays of draws."""
        if self.name == "binomial":
            chance = "logit_p" if "logit_p" in kwargs else "p"
            return {"n": kwargs["size"].astype(int), chance: kwargs[chance]}
        if self.name == "poisson":
            return {"mu": kwargs["mu"] * kwargs["size"]}
        sampling = kwargs["size"] + kwargs.get("sigma", 0) ** 2 * kwargs["share"]
        mu, between = kwargs["mu"], kwargs["tau"] ** 2 + 0 * sampling
        if self.scales is None:
            return {"mu": mu, "sigma": (sampling + between) ** 0.5}
        weights, multiples = self.scales
        sigma = (sampling[..., None] + between[..., None] * multiples**2) ** 0.5
        return {"w": weights, "mu": mu[..., None], "sigma": sigma}

    def posterior_predictive(
        self, model: Any, posterior: Any, random_seed: Any, **kwargs: Any
    ) -> Any:
        _, size, share = self._columns(kwargs["data"])
        return super().posterior_predictive(model, posterior, random_seed, size=size, share=share)

    def log_likelihood(self, model: Any, posterior: Any, data: Any, **kwargs: Any) -> Any:
        if data is not None and RESPONSE_COLUMNS[0] not in data:
            data = data.assign(**response_columns(self._read(data)))
        value, size, share = self._columns(data)
        return super().log_likelihood(model, posterior, None, y=value, size=size, share=share)

    def _columns(self, data: pd.DataFrame | None) -> list[np.ndarray]:
        """From our own columns, or else from those that the user's formula names."""
        if data is None or RESPONSE_COLUMNS[0] not in data:
            data = response_columns(
                self.response if data is None else self._read(self._with_value(data))
            )
        return [np.asarray(data[name], dtype=float)[None, None] for name in RESPONSE_COLUMNS]

    def _read(self, data: pd.DataFrame) -> Response:
        return read_response(self.formula, data, self.response.link.name)

    def _with_value(self, data: pd.DataFrame) -> pd.DataFrame:
        """A value that is yet to be predicted needs a stand-in, unless its error depends on it."""
        response, column = self.response, self.response.column
        if column is None or matching_columns(data.columns, column):
            return data
        if isinstance(response, Counts):
            return data.assign(**{column: 0})
        return data.assign(**{column: 0.5}) if response.link is IDENTITY or response.alone else data


def use_log_odds(family: bambi.Family) -> None:
    odds = ByOdds(getattr(family, "transform_backend_kwargs", None))
    family.transform_backend_eta, family.transform_backend_kwargs = odds.keep, odds


@dataclass(frozen=True)
class ByOdds:
    """The cloglog likelihood by way of its log odds.

    Bambi's probability rounds to 1 from a linear predictor of 3.6. The density is flat from there,
    and a chain that starts there, as with a height in centimetres, never leaves.
    """

    hook: Any

    @staticmethod
    def keep(eta: Any, kwargs: dict[str, Any]) -> Any:
        kwargs["logit_p"] = pt.exp(eta) + pt.log1mexp(-pt.exp(eta))
        return eta

    def __call__(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        kwargs = {name: value for name, value in kwargs.items() if name != "p"}
        return self.hook(kwargs) if self.hook else kwargs
