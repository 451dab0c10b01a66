import numpy as np
import pandas as pd
import pytest

import samefold as sf
from samefold.data.rounding import Rounding


@pytest.fixture
def frame():
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    return pd.DataFrame({"x": x, "y": x + noise / 5, "sign": x > 0})


def test_held_out_rows_choose_the_number_of_bins(frame):
    assert sf.model("native.chow_liu:bins=2|12|300").fit(frame).selection.chosen == {"bins": 12}
    result = sf.compare(
        frame, ["native.chow_liu", "native.chow_liu:bins=5", "native.chow_liu:bins=12"]
    )
    scores = result.table["log_likelihood"]
    assert scores["native.chow_liu:bins=5"] == pytest.approx(scores["native.chow_liu"], abs=0.05)
    assert scores["native.chow_liu:bins=12"] > scores["native.chow_liu"] + 0.2


def test_a_classifier_with_bins_takes_the_runs_target(frame):
    result = sf.compare(
        frame[["sign", "x", "y"]], "native.naive_bayes:bins=2", target="sign", folds=2
    )
    assert result.table["accuracy"].iloc[0] > 0.9


def test_bins_are_for_models_of_bins(frame):
    with pytest.raises(sf.InputError, match="reads numbers"):
        sf.model("native.gaussian_mixture", bins=4)
    with pytest.raises(sf.InputError, match="bins=0"):
        sf.model("native.chow_liu", bins=0)
    labels = frame[["sign"]]
    with_bins, plain = sf.model("native.chow_liu", bins=9), sf.native.ChowLiu()
    assert np.array_equal(
        with_bins.fit(labels).log_prob(labels), plain.fit(labels).log_prob(labels)
    )


def test_bins_keep_the_mean_of_a_skewed_column_and_the_median_of_whole_numbers():
    rng, model = np.random.default_rng(0), sf.model("native.independent", bins=5)
    skewed = pd.DataFrame({"x": rng.lognormal(0, 2, 5000)})
    assert model.fit(skewed).describe("x")["mean"].item() == pytest.approx(
        skewed["x"].mean(), rel=0.15
    )
    whole = sf.Dataset.from_frame(pd.DataFrame({"x": rng.integers(1, 6, 3000)}), bins={"x": "real"})
    answer = model.fit(whole).describe("x")[["lower", "median", "upper"]]
    assert answer.loc["x"].tolist() == pytest.approx([0.75, 3, 5.25], abs=0.1)


@pytest.mark.parametrize("bins", [1, 40])
def test_no_bin_is_a_spike_on_prices_that_lie_close_together(bins):
    rng = np.random.default_rng(0)
    prices = np.append(rng.choice([7.0, 7.001, 7.002, 7.003], 500), rng.normal(30, 10, 500))
    frame = pd.DataFrame({"price": prices})
    density = np.exp(sf.model("native.independent", bins=bins).fit(frame).log_prob(frame))
    assert density.max() * Rounding.of(prices).widest < 0.55
