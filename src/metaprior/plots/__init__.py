"""Plots on Matplotlib. Each takes `ax`, returns its axes, and changes no global style."""

from metaprior.plots.densities import prior, tau, update
from metaprior.plots.diagnostics import calibration, sensitivity
from metaprior.plots.forest_plot import forest
from metaprior.plots.graph import layers
from metaprior.plots.regression import moderator

__all__ = ["calibration", "forest", "layers", "moderator", "prior", "sensitivity", "tau", "update"]
