"""Bambi families whose response has more than the value: its error, trials or exposure.

They rest on `transform_backend_kwargs`, a hook that Bambi does not document.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from metaprior.common.errors import MetapriorError
from metaprior.formula.observations.interface import Observations, Scales
from metaprior.formula.observations.left_sides import read_response
from metaprior.formula.syntax_tree import Formula
from metaprior.tables.labels import matching_columns

# Our own names, since formulae cannot evaluate back-quoted ones in a response for new data.
RESPONSE_COLUMNS = ("value__", "size__", "share__")
RESPONSE = f"reported__({', '.join(RESPONSE_COLUMNS)})"

type Arguments = dict[str, Any]
"""Of a likelihood, by PyMC's names."""


def reported(*columns: pd.Series) -> np.ndarray:
    return np.column_stack(columns)


def response_columns(response: Observations) -> dict[str, np.ndarray]:
    return dict(zip(RESPONSE_COLUMNS, response.observed, strict=True))


class Reported(bambi.Family):
    """What a study reported. An estimate's true value is integrated out; a count's is not.

    `scales` holds weights and multiples of `tau`, for heterogeneity that is a mixture of normals.
    """

    def __init__(
        self, formula: Formula, response: Observations, scales: Scales | None = None
    ) -> None:
        self.formula, self.response, self.scales = formula, response, scales
        name, distribution, parameters, link = response.family(scales)
        dist = getattr(pm, distribution)
        likelihood = bambi.Likelihood(f"Reported {name}", parameters, parameters[0], dist)
        super().__init__(name, likelihood, link)
        if link == "cloglog":
            use_log_odds(self)

    def transform_backend_kwargs(self, kwargs: Arguments) -> Arguments:
        # Bambi squeezes the response, which would lose the row of a single study.
        value, size, share = np.reshape(kwargs.pop("observed"), (-1, 3)).T
        observed = {"observed": value, "dims": kwargs.pop("dims")}
        return self.transform_kwargs(kwargs | {"size": size, "share": share}) | observed

    def transform_kwargs(self, kwargs: Arguments) -> Arguments:
        """The likelihood's arguments, from tensors or from arrays of draws."""
        return self.response.family_arguments(kwargs, self.scales)

    def posterior_predictive(
        self, model: Any, posterior: Any, random_seed: Any, **kwargs: Any
    ) -> Any:
        data = kwargs["data"]
        _, size, share = self._columns(None if data is None else self._with_value(data))
        return super().posterior_predictive(model, posterior, random_seed, size=size, share=share)

    def log_likelihood(self, model: Any, posterior: Any, data: Any, **kwargs: Any) -> Any:
        value, size, share = self._columns(data)
        return super().log_likelihood(model, posterior, None, y=value, size=size, share=share)

    def with_response(self, data: pd.DataFrame) -> pd.DataFrame:
        """Further rows with our own columns, read from those that the user's formula names."""
        response = read_response(self.formula, data, self.response.link.name)
        if response.alone and not self.response.alone and not self.response.modelled.any():
            raise MetapriorError(
                "The new rows have no errors. Give them in the formula's error column; beside "
                "covariance=, write est(y, se) so that there is one."
            )
        columns = response_columns(response)
        if response.shared:  # No term holds a part of a new row's error, so it has all of it.
            columns[RESPONSE_COLUMNS[1]] = response.variance
        return data.assign(**columns)

    def _columns(self, data: pd.DataFrame | None) -> list[np.ndarray]:
        if data is None:
            data = response_columns(self.response)
        elif RESPONSE_COLUMNS[0] not in data:
            data = self.with_response(data)
        return [np.asarray(data[name], dtype=float)[None, None] for name in RESPONSE_COLUMNS]

    def _with_value(self, data: pd.DataFrame) -> pd.DataFrame:
        """A value that is yet to be predicted needs a stand-in, unless its error depends on it."""
        column, placeholder = self.response.column, self.response.placeholder
        if column is None or placeholder is None or matching_columns(data.columns, column):
            return data
        return data.assign(**{column: placeholder})


def use_log_odds(family: bambi.Family) -> None:
    """Compute the cloglog likelihood by way of its log odds.

    Bambi's probability rounds to 1 from a linear predictor of 3.6. The density is flat from there,
    and a chain that starts there, as with a height in centimetres, never leaves.
    """
    family.transform_backend_eta = _add_log_odds
    _wrap_hook(family, _without_probability)


def keep_axis_of_rows(model: bambi.Model) -> None:
    """Bambi squeezes it out of a response of one row."""
    _wrap_hook(model.family, partial(_reshaped, model.response_term.shape))


def _wrap_hook(family: bambi.Family, wrapper: Callable[..., Arguments]) -> None:
    """`wrapper` takes the family's own hook, or else `dict`, which changes nothing."""
    hook = getattr(family, "transform_backend_kwargs", dict)
    family.transform_backend_kwargs = partial(wrapper, hook)


def _add_log_odds(eta: Any, kwargs: Arguments) -> Any:
    kwargs["logit_p"] = pt.exp(eta) + pt.log1mexp(-pt.exp(eta))
    return eta


def _without_probability(hook: Callable[..., Arguments], kwargs: Arguments) -> Arguments:
    return hook({name: value for name, value in kwargs.items() if name != "p"})


def _reshaped(shape: tuple, hook: Callable[..., Arguments], kwargs: Arguments) -> Arguments:
    kwargs = hook(kwargs | {"observed": np.reshape(kwargs["observed"], shape)})
    return kwargs | {"observed": np.atleast_1d(kwargs["observed"])}
