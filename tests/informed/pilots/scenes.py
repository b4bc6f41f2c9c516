"""Pairs of studies in the same units or in others, as tables of normal outcomes or of counts."""

import bambi
import numpy as np
import pandas as pd

import metaprior as mp

from .exact import as_fit, pilot_priors


def plants(rng, n, *, median=20.0, skew=0.7, slope=-0.75):
    """Skewed heights in cm. The slope is for a change of 15 cm, about one SD."""
    height = median * np.exp(skew * rng.standard_normal(n))
    return pd.DataFrame({"ht": height, "y": 30 + slope * height / 15 + rng.standard_normal(n)})


def visits(rng, n, *, years=1.0, rate=2.0):
    time = years * rng.choice([0.75, 1, 1.5], n)
    return pd.DataFrame({"time": time, "y": rng.poisson(rate * time)})


def count_priors(table, formula="y ~ 1 + offset(log(time))", **options):
    """From the exact posterior of a Poisson rate."""
    rates = np.random.default_rng(0).gamma(table["y"].sum() + 0.5, 1 / table["time"].sum(), 1000)
    build = mp.informed_model if "rate(" in formula else bambi.Model
    model = build(formula, table, family="poisson")
    return mp.from_pilot(model, as_fit({"Intercept": np.log(rates)}), **options)


def refusal(formula, main, priors, family=None):
    """The message, or None."""
    try:
        mp.informed_model(formula, main, priors, family=family)
    except mp.MetapriorError as error:
        return str(error)
    return None


def heights(rng, *, factor=1.0, median=20.0, skew=0.7, sizes=(30, 100), term="scale(ht)"):
    """The pilot's heights are multiplied by `factor`, and the main study's have this median."""
    pilot, main = plants(rng, sizes[0], skew=skew), plants(rng, sizes[1], median=median, skew=skew)
    priors = pilot_priors(f"y ~ {term}", pilot.assign(ht=factor * pilot["ht"]), 1000)
    return refusal(f"y ~ {term}", main, priors)


def intervals(rng, *, factor=1.0, years=1.0):
    """The main study's intervals are `years` long, and are written down times `factor`."""
    main = visits(rng, 100, years=years, rate=2 * np.exp(rng.normal(0, 0.5)))
    main["time"] *= factor
    return refusal("y ~ 1 + offset(log(time))", main, count_priors(visits(rng, 30)), "poisson")


def outcomes(rng, *, factor=1.0, left="y", sizes=(30, 100)):
    pilot, main = (plants(rng, n) for n in sizes)
    main["y"] = factor * (main["y"] + rng.normal(0, 0.5))
    return refusal(f"{left} ~ ht", main, pilot_priors(f"{left} ~ ht", pilot, 1000))
