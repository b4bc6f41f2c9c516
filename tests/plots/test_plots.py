import runpy
from io import BytesIO
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import metaprior as mp
from benchmarks.accuracy_checks import model, studies

ODD = {
    "id": ["<script>", "$x_$", "Åland", "_a", "e", "f"],
    "y": [1, 2, 3, 2.5, 1.2, 2],
    "se": [0.3, 0.4, None, 0.5, 0.2, 0.3],
    "$k_$": ["<b>", "$x_$"] * 3,
}
PLOTS = {
    "forest": mp.plots.forest,
    "tau": mp.plots.tau,
    "calibration": mp.plots.calibration,
    "sensitivity": mp.plots.sensitivity,
    "layers": mp.plots.layers,
    "moderator": mp.plots.moderator,
    "prior": lambda fit, ax: mp.plots.prior(fit.sensitivity([1]).priors["as fitted"], ax=ax),
    "update": lambda fit, ax: mp.plots.update(
        fit.sensitivity([1]).priors["as fitted"], estimate=2, se=1, ax=ax
    ),
}


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture(scope="module")
def odd():
    return mp.Model("est(y, se) ~ `$k_$`", ODD, units="$u_$").fit()


def line(ax, label):
    return next(each for each in ax.lines if each.get_label().startswith(label)).get_data()


@pytest.mark.parametrize("name", PLOTS)
def test_draws_any_label_on_the_given_axes_and_changes_nothing_else(name, odd, ax):
    before, figures = mpl.rcParams.copy(), pyplot.get_fignums()
    assert PLOTS[name](odd, ax=ax) is ax
    # Matplotlib raises if it takes $x_$ for mathematics.
    ax.figure.savefig(BytesIO(), dpi=30)
    assert (mpl.rcParams.copy(), pyplot.get_fignums()) == (before, figures)


def test_forest_shows_the_fits_numbers(ax):
    fit = mp.Registry().model("eight-schools").fit()
    mp.plots.forest(fit, ax=ax)
    said, shrunken = (np.array(c.get_segments())[:, :, 0] for c in ax.collections)
    assert said[0] == pytest.approx(stats.norm(28, 15).interval(0.95))
    assert shrunken == pytest.approx(fit.shrinkage()[["2.5%", "97.5%"]].to_numpy())
    assert ax.lines[-2].get_xdata() == pytest.approx(fit.predict_prior().interval())
    assert [t.get_text() for t in ax.get_yticklabels()][:8] == list("ABCDEFGH")


def test_forest_keeps_rows_with_no_events_on_a_log_axis(ax):
    table = {"e": [0, 3, 40, 1], "t": [100, 500, 1500, 9000]}
    mp.plots.forest(mp.Model("rate(e, t) ~ 1", table).fit(), ax=ax)
    assert ax.get_xscale() == "log"
    assert line(ax, "no events")[0] == pytest.approx([ax.get_xlim()[0]])


@pytest.mark.parametrize("count", [2, 60, 2000])
def test_forest_labels_do_not_overlap(count):
    ax = mp.plots.forest(model("est(y, se) ~ 1", studies(np.random.default_rng(0), count)).fit())
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    pyplot.close(ax.figure)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert ax.figure.get_figheight() < 16


def test_update_draws_the_conjugate_curves(ax):
    mp.plots.update(mp.Prior("Beta(4, 12)"), events=9, n=20, ax=ax)
    for label, exact in (("prior", (4, 12)), ("likelihood", (10, 12)), ("posterior", (13, 23))):
        x, y = line(ax, label)
        assert y == pytest.approx(stats.beta(*exact).pdf(x), rel=0.01)


def test_tau_draws_the_inverse_chi_posterior(ax):
    y = np.array([3.0, 5, 4, 8, 6, 5.5])
    x, density = line(mp.plots.tau(mp.Model("y ~ 1", {"y": y}).fit(), ax=ax), "posterior")
    exact = 2 * x * stats.invgamma(2.5, scale=2.5 * y.var(ddof=1)).pdf(x**2)
    assert density == pytest.approx(exact, abs=0.01)


def test_moderator_band_is_the_prior(ax):
    fit = mp.Registry().model("bcg", formula="est(log_rr, se) ~ latitude + allocation").fit()
    mp.plots.moderator(fit, "latitude", {"allocation": "alternate"}, ax=ax)
    corners = ax.collections[0].get_paths()[0].vertices
    ends = corners[corners[:, 0] == 55, 1]
    prior = fit.predict_prior({"latitude": 55, "allocation": "alternate"})
    assert (ends.min(), ends.max()) == pytest.approx(prior.interval(), abs=1e-4)


def test_calibration_passes_through_the_coverage(ax):
    check = mp.Registry().model("spondylitis-placebo").fit().check()
    x, y = line(mp.plots.calibration(check, ax=ax), "each study")
    assert np.interp(0.95, x, y) == pytest.approx(check.coverage)


def test_refusals(odd, ax):
    plain = mp.Registry().model("eight-schools").fit()
    for draw, message in [
        (lambda: mp.plots.moderator(plain, ax=ax), "no moderator to plot"),
        (lambda: mp.plots.moderator(odd, "depth", ax=ax), "no moderator 'depth'"),
        (lambda: mp.plots.tau(plain, "tau_lab", ax=ax), "no SD named"),
        (lambda: mp.plots.forest(plain, labels=["a"], ax=ax), "1 labels for 8"),
        (lambda: mp.plots.prior(plain, ax=ax), "predict_prior"),
    ]:
        with pytest.raises(mp.MetapriorError, match=message):
            draw()


def test_the_readmes_example_runs(tmp_path):
    main = runpy.run_path(Path(__file__).parents[2] / "examples" / "herring_forest.py")["main"]
    main(tmp_path / "forest.png")
    pyplot.close("all")
    assert (tmp_path / "forest.png").read_bytes().startswith(b"\x89PNG")
