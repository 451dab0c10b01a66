"""A real target's metrics, the curves of the report, and both in stored runs."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import needs
from scipy import stats
from strangers import Formula, Normal, compare

import samefold as sf
from samefold.experiments.harness import copies, folding
from samefold.experiments.metrics.prediction import FORECAST_METRICS

METRICS = list(FORECAST_METRICS)
ONE_NORMAL = "native.gaussian_mixture:k=1"


@pytest.fixture
def line():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    return pd.DataFrame({"x": x, "y": 20 + 2 * x + noise})


def regress(frame):
    return stats.norm.logpdf(frame["y"], 20 + 2 * frame["x"])


def joint(frame):
    return stats.norm.logpdf(frame["x"]) + regress(frame)


def expected_metrics(truth, means, is_covered):
    squares, relative = (truth - means) ** 2, np.abs(1 - means / truth)
    rmse = np.sqrt(squares.mean())
    return [
        *(rmse, stats.sem(squares) / (2 * rmse)),
        *(relative.mean(), stats.sem(relative)),
        *(is_covered.mean(), stats.sem(is_covered)),
    ]


def test_strangers_get_the_closed_forms_by_quadrature(line, tmp_path):
    models = {"regression": Formula(regress, ("y",)), "joint": Formula(joint)}
    result = compare(line, models, target="y", out=tmp_path)
    means = 20 + 2 * line["x"]
    expected = expected_metrics(line["y"], means, (line["y"] - means).abs() < stats.norm.ppf(0.95))
    for label in models:
        assert result.conditional.loc[label, METRICS].tolist() == pytest.approx(expected, rel=0.02)
        assert result.conditional.loc[label, "rmse"] == pytest.approx(expected[0], rel=1e-4)
    assert result.table.loc["joint", METRICS].equals(result.conditional.loc["joint", METRICS])
    assert sf.load(tmp_path).conditional.equals(result.conditional)
    assert set(METRICS) < result.to_json()["conditional"][0].keys()
    assert "rmse" in repr(result)
    assert "rmse se" in (tmp_path / "report.html").read_text()


def test_a_native_density_is_exact(line):
    train, test = line[:300], line[300:]
    result = compare(train, ONE_NORMAL, test=test, target="y", seeds=1)
    slope, intercept = np.polyfit(train["x"], train["y"], 1)
    means, sd = intercept + slope * test["x"], (train["y"] - slope * train["x"]).std(ddof=0)
    is_covered = (test["y"] - means).abs() < sd * stats.norm.ppf(0.95)
    found = result.conditional.iloc[0]
    assert found["log_likelihood"] == pytest.approx(stats.norm.logpdf(test["y"], means, sd).mean())
    assert found[METRICS].tolist() == pytest.approx(expected_metrics(test["y"], means, is_covered))


def test_a_model_of_bins_forecasts_as_its_bridged_density_does(line):
    models = ["native.chow_liu", "native.chow_liu:bins=5"]
    table = compare(line[:300], models, test=line[300:], target="y").conditional
    first, second = table[["log_likelihood", *METRICS]].to_numpy(float)
    assert first == pytest.approx(second)
    alone = compare(line[:300], models[0], test=line[300:], target="y").conditional.iloc[0]
    assert alone[METRICS].tolist() == pytest.approx(first[1:])
    assert alone["log_likelihood"] == pytest.approx(-alone["log_loss"])


def test_a_count_target_has_the_mean_and_quantiles_of_its_probabilities(line):
    truth = stats.poisson(np.exp(3.5 + line["x"] / 2))
    frame = line.assign(y=truth.rvs(random_state=0))
    model = Formula(lambda f: stats.poisson.logpmf(f["y"], np.exp(3.5 + f["x"] / 2)), ("y",))
    found = compare(frame, [model], target="y", folds=2).conditional.iloc[0]
    is_covered = frame["y"].between(*truth.interval(0.9))
    expected = expected_metrics(frame["y"], truth.mean(), is_covered)
    assert found[METRICS].tolist() == pytest.approx(expected, rel=0.03)


def test_the_errors_follow_counts_weights_and_groups(line):
    def metrics(frame, **options):
        result = compare(frame, [Weighted(regress, ("y",))], target="y", folds=2, **options)
        return result.conditional.iloc[0][METRICS].astype(float)

    class Weighted(Formula):
        takes_weights = True

    plain, twice = metrics(line), pd.concat([line, line]).assign(pair=np.tile(np.arange(400), 2))
    assert metrics(twice, groups="pair").tolist() == pytest.approx(plain.tolist(), rel=1e-3)
    # Unrounded rows that are counted are copies, and bring no more evidence.
    counted = metrics(line.assign(n=4), counts="n")
    assert counted.tolist() == pytest.approx(plain.tolist(), rel=0.01)
    weights = np.arange(400) % 2
    half = metrics(line.assign(w=weights), weights="w")
    assert half.tolist() == pytest.approx(metrics(line[weights > 0]).tolist(), rel=1e-3)


def test_what_is_left_blank_is_explained(line):
    frame = line.assign(y=(line["y"] - 18).clip(lower=0))
    result = compare(frame, [ONE_NORMAL, "native.chow_liu"], target="y")
    assert result.conditional["mape"].isna().all()
    assert result.conditional["rmse"].notna().all()
    assert "no MAPE, since 'y' is 0 in some rows" in repr(result)
    assert "only where one target is real" in repr(compare(line, ONE_NORMAL, target="all"))


@pytest.mark.parametrize("missing", ["state", "marginalize"])
def test_blank_targets_have_no_error_to_measure(line, missing):
    frame = line.assign(y=line["y"].mask(np.arange(400) % 5 == 0))

    def score(rows):
        of_y = np.where(rows["y"].isna(), np.log(0.2), np.log(0.8) + regress(rows))
        return stats.norm.logpdf(rows["x"]) + of_y

    models = {"true": Formula(score), "normal": ONE_NORMAL, "bins": "native.independent"}
    table = compare(frame, models, target="y", missing=missing).conditional
    rmse = np.sqrt(((frame["y"] - 20 - 2 * frame["x"]) ** 2).mean())
    assert table.loc["normal", "rmse"] == pytest.approx(rmse, rel=0.02)
    assert table.loc["bins", "rmse"] == pytest.approx(frame["y"].std(), rel=0.02)
    if missing == "state":
        expected = (score(frame) - stats.norm.logpdf(frame["x"])).mean()
        assert table.loc["true", ["log_likelihood", "rmse"]].tolist() == pytest.approx(
            [expected, rmse], abs=1e-4
        )


def test_a_density_predicts_a_class_with_cells_summed_out(line):
    frame = line.assign(high=line["y"] > 20, x=line["x"].mask(np.arange(400) % 5 == 0))
    data = sf.Dataset.from_frame(frame, missing="marginalize")
    train, test = data.take(np.arange(300)), data.take(np.arange(300, 400))
    model = sf.model("native.gaussian_mixture", k=2)
    found = compare(train, model, test=test, target="high", seeds=1).conditional.iloc[0]
    predicted = model.fit(train).predict_proba(test, "high").to_numpy()
    assert found["log_loss"] == pytest.approx(
        -np.log(predicted[range(100), test.columns[2]]).mean()
    )


@pytest.mark.parametrize("extra", [0, 3])
def test_each_curve_is_the_models_marginal(line, tmp_path, extra):
    rng = np.random.default_rng(1)
    frame = line.assign(**{f"z{n}": rng.normal(size=400) for n in range(extra)})
    models = {"exact": ONE_NORMAL, "stranger": Normal(), "bins": "native.chow_liu"}
    compare(frame, models, out=tmp_path)
    result = sf.load(tmp_path)
    train = frame["y"].iloc[result.design.folds[0].train]
    curves = {label: result.fits(label)[0].marginals[1] for label in models}
    first = curves["exact"]
    points = np.linspace(first.low, first.high, len(first.curve))
    expected = stats.norm.pdf(points, train.mean(), train.std(ddof=0))
    assert first.curve == pytest.approx(expected, rel=0.002)
    assert curves["stranger"].curve == pytest.approx(expected, abs=0.02 if extra else 1e-3)
    assert np.trapezoid(curves["bins"].curve, points) == pytest.approx(1, abs=0.03)
    bars = np.histogram(train, len(first.bars), (first.low, first.high), density=True)[0]
    assert first.bars == pytest.approx(bars)
    assert [len(panel.lines) for panel in result.plot("densities").axes] == [3] * (2 + extra)
    assert (tmp_path / "densities.png").exists()


def test_the_report_says_which_columns_it_draws_and_shows_gaussian_networks(data):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 14)).cumsum(axis=1)).add_prefix("$x")
    result = compare(frame, "native.gaussian_network", folds=2)
    assert {"$x0", "$x1"} in map(set, result.edges("native.gaussian_network"))
    captions = " ".join(getattr(block, "caption", "") for block in result.document().blocks)
    assert "first 12 of 14 real columns" in captions
    assert "native.gaussian_network on the first fold" in captions
    with pytest.raises(sf.InputError, match="real columns"):
        compare(data, "native.chow_liu").plot("densities")


def nudged(frame):
    """Other numbers in the same bins."""
    return frame.assign(y=frame["y"].mask(frame["y"] == frame["y"].max(), 1000))


def test_a_stored_run_takes_a_density_later_and_refuses_other_numbers(line, tmp_path):
    models = ["native.chow_liu", ONE_NORMAL]
    for model in models:
        compare(line, model, target="y", out=tmp_path)
    whole, stored = compare(line, models, target="y"), sf.load(tmp_path)
    assert stored.rows.equals(whole.rows)
    assert stored.conditional[METRICS].equals(whole.conditional[METRICS])
    first, second = sf.Dataset.from_frame(line), sf.Dataset.from_frame(nudged(line))
    assert np.array_equal(first.columns, second.columns)
    with pytest.raises(sf.InputError, match="other data"):
        compare(nudged(line), ONE_NORMAL, target="y", out=tmp_path)


def test_a_run_that_was_stored_by_its_bins_resumes(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 11)) + 2 * rng.normal(size=(300, 1))).add_prefix("x")
    frame = pd.concat([frame, frame[:60]]).rename(columns={"x0": "y"})
    with monkeypatch.context() as patch:
        patch.setattr(
            folding,
            "unexplained_copies",
            lambda data, groups: copies.unexplained_copies(data.with_fields(measurements={})),
        )
        before = compare(frame, "native.chow_liu", target="y", out=tmp_path)
    assert before.design.copies > 60
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    del manifest["numbers_hash"], manifest["models"]["native.chow_liu"]["implementation"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    for path in tmp_path.glob("fit-*"):
        np.savez(path, **{k: v for k, v in dict(np.load(path)).items() if k != "forecast_errors"})
    assert "rmse" not in sf.load(tmp_path).table

    after = compare(frame, ["native.chow_liu", ONE_NORMAL], target="y", out=tmp_path)
    assert after.design.fold_hash() == before.design.fold_hash()
    assert after.table.loc["native.chow_liu", "rmse"] == before.table["rmse"].iloc[0]
    assert not list(tmp_path.glob("replaced-*"))
    with pytest.raises(sf.InputError, match="other data"):
        compare(nudged(frame), ONE_NORMAL, target="y", out=tmp_path)


@needs("sklearn")
def test_a_scikit_learn_regression_has_the_errors_of_its_own_predictions(line):
    from sklearn.linear_model import BayesianRidge

    train, test = line[:300], line[300:]
    found = compare(train, BayesianRidge(), test=test, target="y", seeds=1).conditional.iloc[0]
    means, sd = BayesianRidge().fit(train[["x"]], train["y"]).predict(test[["x"]], return_std=True)
    is_covered = (test["y"] - means).abs() < sd * stats.norm.ppf(0.95)
    expected = expected_metrics(test["y"], means, is_covered)
    assert found[METRICS].tolist() == pytest.approx(expected, rel=1e-4)
