"""Every kind of density, against sums of its own `log_prob` over a fine grid."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import samefold as sf
from samefold.distributions import gaussian_network
from samefold.native.gaussian.transforms import Transformed

MODELS = {
    "mixture": sf.native.GaussianMixture(k=3, restarts=2),
    "diagonal": sf.native.GaussianMixture(k=3, covariance="diagonal", restarts=2),
    "network": sf.native.GaussianNetwork(),
    "naive_bayes": sf.native.GaussianNaiveBayes(target="g"),
    "transformed": Transformed(model=sf.native.GaussianMixture(k=2, restarts=1), pieces=4),
    "bridged": sf.model("native.chow_liu", bins=7),
    "stack": sf.Stack(
        ["native.chow_liu", "native.gaussian_network", "native.gaussian_mixture:k=1"]
    ),
}
STEP = 0.04
AXIS = np.arange(-12, 14, STEP) + STEP / 3


@cache
def frame():
    """`y` is sometimes blank, which is a state of its own."""
    rng = np.random.default_rng(0)
    g, (x, noise) = rng.integers(2, size=500), rng.normal(size=(2, 500))
    y = np.where(rng.random(500) < 0.1 + 0.2 * g, np.nan, x * (2 * g - 1) + noise + g)
    return pd.DataFrame({"x": x + g, "g": np.array(["no", "yes"])[g], "y": y})


@cache
def fitted(name):
    return MODELS[name].fit(frame())


@cache
def grid(name):
    """Every cell of the grid, with its probability."""
    cells = pd.MultiIndex.from_product([AXIS, ["no", "yes"], [*AXIS, np.nan]], names=list("xgy"))
    rows = cells.to_frame(index=False)
    volumes = np.where(rows["y"].isna(), STEP, STEP**2)
    return rows.assign(mass=np.exp(fitted(name).log_prob(rows)) * volumes)


def moments(values, masses):
    mean = np.average(values, weights=masses)
    return [mean, np.sqrt(np.average((values - mean) ** 2, weights=masses))]


@pytest.fixture(params=MODELS)
def name(request):
    return request.param


def test_it_integrates_to_one_and_sums_out_cells(name):
    model, cells = fitted(name), grid(name)
    assert cells["mass"].sum() == pytest.approx(1, abs=0.01)
    margin = cells.groupby("x")["mass"].sum().iloc[250:350]
    found = np.exp(model.log_evidence(margin.index.to_frame())) * STEP
    assert found == pytest.approx(margin.to_numpy(), rel=0.03)
    assert model.log_evidence(pd.DataFrame({"x": [np.nan]})) == pytest.approx(0, abs=1e-12)


def test_conditionals_follow_from_the_density(name):
    model, cells, x = fitted(name), grid(name), AXIS[330]
    line = cells[cells["x"] == x]
    numbers, answer = line.dropna(), model.describe("y", {"x": x}, level=0.8).loc["y"]
    assert answer[["mean", "sd"]].tolist() == pytest.approx(
        moments(numbers["y"], numbers["mass"]), abs=0.03
    )
    below = [
        numbers["mass"][numbers["y"] < answer[end]].sum() for end in ("lower", "median", "upper")
    ]
    assert below / numbers["mass"].sum() == pytest.approx([0.1, 0.5, 0.9], abs=0.02)
    assert answer["se"] == 0

    bins = sf.Dataset.from_frame(frame()).schema["y"]
    states = np.where(line["y"].isna(), 5, np.searchsorted(bins.edges, line["y"]))
    right = line["mass"].groupby([states, line["g"].to_numpy()]).sum() / line["mass"].sum()
    assert model.query(["y", "g"], {"x": x}).to_numpy() == pytest.approx(
        right.to_numpy(), abs=0.015
    )
    assert model.query(["g", "y"], {"x": x}).to_numpy() == pytest.approx(
        model.query(["y", "g"], {"x": x}).to_numpy().reshape(6, 2).T.ravel()
    )

    rows = pd.DataFrame({"x": [x, 0.0], "y": [np.nan, 1.5]}, index=["p", "q"])
    filled = model.impute(rows)
    assert filled.loc["p", "y"] == pytest.approx(answer["mean"])
    assert filled.loc["q"].tolist() == [0.0, model.predict(rows, "g")["q"], 1.5]
    assert model.forecast(rows, "y", level=0.8).loc["p"].tolist() == pytest.approx(
        answer[:5].tolist()
    )


def test_samples_follow_the_density(name):
    model = fitted(name)
    for given, columns in ({}, ["x", "g"]), ({"y": 1.0}, ["x", "g"]), ({"g": "yes"}, ["y"]):
        rows = model.sample(8000, given=given)
        assert all((rows[column] == value).all() for column, value in given.items())
        binned = sf.Dataset.from_frame(frame()).schema
        codes = [
            rows[column].astype(object).fillna("?").map(cache(binned[column].code))
            for column in columns
        ]
        sizes = [len(binned[column].states) for column in columns]
        counts = np.bincount(np.ravel_multi_index(codes, sizes), minlength=np.prod(sizes))
        assert stats.chisquare(counts, 8000 * model.query(columns, given).to_numpy()).pvalue > 1e-4
    assert model.sample(0).shape == (0, 3)


def test_two_real_columns_are_estimated_with_an_error(name):
    model = fitted(name)
    with pytest.raises(sf.InferenceLimitError, match="estimate"):
        model.query(["x", "y"])
    estimate = model.estimate(["x", "y"], {"g": "no"}, samples=8000)
    margin = estimate["probability"].groupby("y", sort=False).sum()
    assert margin.to_numpy() == pytest.approx(model.query("y", {"g": "no"}).to_numpy(), abs=0.03)


def test_past_the_limit_a_network_answers_by_sampling(monkeypatch):
    exact = fitted("network").describe("x", {"y": 2.0}).loc["x"]
    monkeypatch.setattr(gaussian_network, "MAX_CONFIGURATIONS", 1)
    sampled = fitted("network").describe("x", {"y": 2.0}).loc["x"]
    assert 0 < sampled["se"] < 0.02
    assert abs(sampled["mean"] - exact["mean"]) < 4 * sampled["se"]
    assert sampled[:5].tolist() == pytest.approx(exact[:5].tolist(), abs=0.06)


def test_it_prints_and_reopens(name, tmp_path):
    sf.save_model(model := fitted(name), tmp_path / "m")
    again = sf.load_model(tmp_path / "m")
    assert np.array_equal(again.log_prob(frame()), model.log_prob(frame()))
    assert again.sample(9, given={"x": 1}).equals(model.sample(9, given={"x": 1}))
    assert repr(again) == repr(model)


def test_bad_questions_get_clear_errors():
    model = fitted("mixture")
    with pytest.raises(sf.InputError, match="'g' is categorical"):
        model.describe("g")
    with pytest.raises(sf.InputError, match="takes a finite number; got"):
        model.query("g", {"x": model.schema["x"].states[1]})
    with pytest.raises(sf.InputError, match="between 0 and 1"):
        model.describe("x", level=95)
    with pytest.raises(sf.UnsupportedError, match="infinite"):
        model.log_prob(frame().assign(x=np.inf))
    binned = sf.Dataset.from_frame(frame(), bins=5)
    assert np.array_equal(model.log_prob(binned), model.log_prob(frame()))
