import numpy as np
import pandas as pd
import pytest
from scipy import stats

import samefold as sf
from samefold.native.gaussian.transforms import PiecewiseCurve


def skewed(rows, seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return pd.DataFrame({"x": np.exp(x), "y": np.exp(x + noise / 2)})


class Lognormals:
    """The truth behind `skewed`, as a user would write it."""

    takes_real_columns = True

    def fit(self, data, *, seed=0):
        return self

    def log_prob(self, data):
        x, y = data.measurements["x"], data.measurements["y"]
        return stats.lognorm(1).logpdf(x) + stats.lognorm(0.5, scale=np.abs(x)).logpdf(y)


def test_a_curve_inverts_and_has_the_slope_that_it_says():
    values = skewed(500, 0)["x"].to_numpy()
    curve = PiecewiseCurve.of(values, None, 16, np.random.default_rng(0))
    assert stats.kstest(curve.forward(values), "norm").statistic < 0.03
    points = np.linspace(-20, 90, 777)
    assert curve.inverse(curve.forward(points)) == pytest.approx(points)
    slopes = (curve.forward(points + 1e-7) - curve.forward(points)) / 1e-7
    assert curve.log_slopes(points) == pytest.approx(np.log(slopes), abs=1e-4)


def test_auto_comes_close_to_a_skewed_truth_and_reopens(tmp_path):
    train, test = skewed(800, 0), sf.Dataset.from_frame(skewed(3000, 1))
    fitted, truth = sf.native.Auto(effort=0.2).fit(train), Lognormals().log_prob(test).mean()
    assert truth - 0.06 < fitted.log_prob(test).mean() < truth + 0.01
    assert fitted.weights @ ["transformed" in label for label in fitted.labels] > 0.4
    sf.save_model(fitted, tmp_path / "m")
    assert np.array_equal(sf.load_model(tmp_path / "m").log_prob(test), fitted.log_prob(test))


def test_auto_gains_nothing_from_a_grid():
    rng = np.random.default_rng(0)
    amounts = (rng.lognormal(size=600) * (rng.random(600) < 0.6)).round(1)
    fitted = sf.native.Auto(effort=0.2).fit(pd.DataFrame({"amount": amounts}))
    grid = pd.DataFrame({"amount": np.arange(-300, 3000) / 10})
    assert 0.9 < np.exp(fitted.log_prob(grid)).sum() * 0.1 < 1.03


def test_a_stack_mixes_a_users_density_with_bins():
    frame = skewed(600, 0)
    fitted = sf.Stack(["native.chow_liu", Lognormals()]).fit(frame)
    assert fitted.weights[1] > 0.95
    with pytest.raises(sf.UnsupportedError, match="only scores whole rows"):
        fitted.describe("y", {"x": 1.0})
    result = sf.compare(frame, ["native.chow_liu", "native.gaussian_network"], stack=True, folds=2)
    assert result.table.index[0] == "stack"


def test_fitted_densities_and_bins_are_stacked_on_held_out_rows():
    data = sf.Dataset.from_frame(np.log(skewed(900, 0)))
    train, valid = data.take(np.arange(600)), data.take(np.arange(600, 900))
    fits = [sf.native.ChowLiu().fit(train), sf.native.GaussianNetwork().fit(train)]
    assert sf.stack(fits, valid).weights[1] > 0.7


def test_auto_sums_out_blanks_beside_real_columns():
    frame = skewed(300, 0)
    data = sf.Dataset.from_frame(frame.mask(frame < 0.3), missing="marginalize")
    assert np.isfinite(sf.native.Auto(effort=0.1).fit(data).log_prob(data)).all()
