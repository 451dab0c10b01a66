"""Regressions, classifiers and densities on the leaderboards."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from strangers import Formula, Scorer, compare

import samefold as sf
from samefold.distributions.bridging import WithinBins


@pytest.fixture
def answers():
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=400)
    y = rng.random(400) < np.where(a, 0.8, 0.3)
    return pd.DataFrame({"a": a, "b": rng.integers(3, size=400), "y": y.astype(int)})


@pytest.fixture
def line():
    rng = np.random.default_rng(1)
    x = rng.normal(size=500)
    return pd.DataFrame({"x": x / 100, "y": (2 * x + rng.normal(size=500)) / 100})


def classify(frame):
    return stats.bernoulli.logpmf(frame["y"], np.where(frame["a"], 0.8, 0.3))


def regress(frame):
    return stats.norm.logpdf(frame["y"], 2 * frame["x"], 0.01)


def joint_density(frame):
    return stats.norm.logpdf(frame["x"], 0, 0.01) + regress(frame)


def test_a_classifier_is_ranked_beside_the_conditionals_and_never_beside_whole_rows(answers):
    models = {"true": Formula(classify, ("y",)), "alone": "native.independent"}
    result = compare(answers, models, target="y")
    assert result.ranked.index.tolist() == ["alone"]
    assert result.table.loc["true", "status"] == "conditional"
    assert result.rows["true"].isna().all()
    best = result.conditional.loc["true"]
    assert best["log_likelihood"] == pytest.approx(classify(answers).mean())
    assert best["accuracy"] == pytest.approx((answers["a"] == answers["y"]).mean())
    assert best["mass"] == "enumerated"
    assert result.conditional["tie"].to_dict() == {"true": True, "alone": False}
    other = result.conditional.loc["alone"]
    assert other["log_likelihood"] == pytest.approx(-result.table.loc["alone", "log_loss"])
    assert "true predicts 'y' best" in result.verdict
    assert not result.failed


def test_without_a_target_conditional_models_are_ranked_among_themselves(answers):
    models = {
        "true": Formula(classify, ("y",)),
        "coin": Formula(lambda frame: np.full(len(frame), np.log(0.5)), ("y",)),
        "of b": Formula(lambda frame: np.full(len(frame), -np.log(3)), ("b",)),
    }
    result = compare(answers, models)
    assert result.conditional["status"].to_dict() == {
        "true": "ok",
        "coin": "ok",
        "of b": "declined",
    }
    assert result.verdict.startswith("true predicts 'y' best")
    assert not result.failed
    assert "true" in result.to_html()
    assert compare(answers, "native.chow_liu").conditional.empty


def test_a_model_of_another_column_than_the_target_declines(answers):
    result = compare(answers, {"true": Formula(classify, ("y",))}, target="b")
    assert result.table.loc["true", "note"] == "It scores 'y', and `target` is 'b'."


def test_a_classifier_that_reads_its_target_is_invalid(answers):
    peeking = Formula(lambda frame: np.full(len(frame), np.log(0.99)), ("y",))
    line = compare(answers, {"peeking": peeking}).table.loc["peeking"]
    assert line["status"] == "invalid"
    assert "sum to 1.98" in line["note"]


def test_a_joint_density_has_the_conditional_of_its_own_regression(line):
    models = {"regression": Formula(regress, ("y",)), "joint": Formula(joint_density, ("x", "y"))}
    result = compare(line, models, target="y")
    assert result.conditional["log_likelihood"].tolist() == pytest.approx(
        [regress(line).mean()] * 2, abs=1e-4
    )
    assert result.conditional.loc["regression", "mass"] == "integrated"
    assert result.table.loc["joint", "log_likelihood"] == pytest.approx(joint_density(line).mean())
    assert result.table.loc["joint", "mass"] == "integrated"


def test_a_missing_jacobian_is_invalid(line):
    models = {
        "regression": Formula(lambda frame: regress(frame) + np.log(1.5), ("y",)),
        "joint": Formula(lambda frame: joint_density(frame) + np.log(1.5), ("x", "y")),
    }
    table = compare(line, models).table
    assert table["status"].tolist() == ["invalid"] * 2
    assert table["note"].str.contains("Jacobian").all()


def test_models_of_bins_are_put_on_the_scale_of_a_density_and_keep_their_gaps(line, tmp_path):
    binned = ["native.chow_liu", "native.independent"]
    alone = compare(line, binned, target="y", out=tmp_path)
    compare(line, {"true": Formula(joint_density, ("x", "y"))}, target="y", out=tmp_path)
    together = sf.load(tmp_path)
    for before, after in [(alone.table, together.table), (alone.conditional, together.conditional)]:
        scores = after["log_likelihood"]
        assert scores.index.tolist() == ["true", *binned]
        assert 0 < scores["true"] - scores["native.chow_liu"] < 0.6
        assert scores.iloc[2] - scores.iloc[1] == pytest.approx(before["diff"].iloc[1])
    assert "log density" in repr(together)


@pytest.mark.parametrize("shape", ["skewed", "whole", "zeros"])
def test_the_density_within_each_bin_has_mass_one_and_matches_its_draws(shape):
    rng = np.random.default_rng(2)
    values = rng.lognormal(size=300)
    values = {"skewed": values, "whole": (40 * values).round(), "zeros": values.clip(1) - 1}[shape]
    data = sf.Dataset.from_frame(pd.DataFrame({"x": values}))
    within, edges = WithinBins.of(data, "x"), data.schema["x"].edges
    step = 1.0 if shape == "whole" else 1e-4
    grid = np.arange(-30 * values.std().round(), 50 * values.std(), step)
    mass = np.exp(within.log_density(grid)) * step
    bins = np.searchsorted(edges, grid)
    assert np.bincount(bins, mass) == pytest.approx(1, abs=1e-6 if shape == "whole" else 0.01)
    codes = np.arange(len(edges) + 1).repeat(20_000)
    drawn = within.draw(codes, rng)
    assert (np.searchsorted(edges, drawn) == codes).all()
    means = np.bincount(codes, drawn) / 20_000
    assert means == pytest.approx(np.bincount(bins, mass * grid), abs=0.05 * values.std())


def test_a_stack_leaves_out_a_conditional_model(answers):
    result = compare(answers, [Formula(classify, ("y",)), "native.independent"], stack=True)
    assert result.rows["stack"].to_numpy() == pytest.approx(result.rows["native.independent"])


def test_a_strangers_draws_are_diagnosed(answers):
    xarray = pytest.importorskip("xarray")

    class Stuck(Scorer):
        def to_arviz(self):
            draws = np.random.default_rng(0).normal(size=(2, 500)) + np.array([[0], [5]])
            posterior = xarray.Dataset({"mu": (("chain", "draw"), draws)})
            return xarray.DataTree.from_dict({"posterior": posterior})

    class Sampled(Formula):
        def fit(self, data, *, seed=0):
            return Stuck(self.score, self.scored_columns)

    line = compare(answers, {"stuck": Sampled(classify, ("y",))}).conditional.loc["stuck"]
    assert line["r_hat"] > 1.5
    assert "Not converged" in line["note"]
