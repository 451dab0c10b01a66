"""A user's PyMC model: held-out scores against closed forms, and what must be refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import samefold as sf

pm = pytest.importorskip("pymc")
pytestmark = [pytest.mark.slow, pytest.mark.posterior]


def predictive(covariance, values, known):
    """Each later value's log density given the first `known`, under a centred Gaussian."""
    weights = np.linalg.solve(covariance[:known, :known], covariance[:known, known:])
    variances = np.diag(covariance)[known:] - (weights * covariance[:known, known:]).sum(axis=0)
    return stats.norm.logpdf(values[known:], values[:known] @ weights, np.sqrt(variances))


def assert_scores(model, frame, known, expected, within=0.05):
    data = sf.Dataset.from_frame(frame, missing="marginalize")
    train, test = data.take(np.arange(known)), data.take(np.arange(known, len(frame)))
    fitted = model.fit(train)
    scores, error = fitted.log_prob(test), fitted.score_diagnostics(test).mc_error
    assert 0 < error < 0.02
    assert scores.mean() == pytest.approx(np.mean(expected), abs=4 * error)
    assert scores == pytest.approx(expected, abs=within)
    return fitted


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(0)
    x = rng.normal(3, 2, 90)
    return pd.DataFrame({"x": x, "y": 1 + 0.5 * x + rng.normal(0, 0.3, 90)})


def regression(frame):
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * frame["x"].to_numpy()
        pm.Normal("y", mean, 0.3, observed=frame["y"])
    return model


def regression_scores(x, y, known):
    return predictive(4 + 4 * np.outer(x, x) + 0.09 * np.eye(len(x)), np.asarray(y), known)


@pytest.mark.parametrize("sampler", ["nutpie", "laplace", "pymc"])
def test_a_conjugate_regression(line, sampler):
    expected = regression_scores(line["x"], line["y"], 60)
    fitted = assert_scores(sf.from_pymc(regression, sampler=sampler), line, 60, expected)
    assert fitted.scored_columns == ("y",)
    assert not fitted.warnings


def test_advi_says_when_it_misses_a_correlated_posterior(line):
    fitted = sf.from_pymc(regression, sampler="advi").fit(line[:60])
    expected = regression_scores(line["x"], line["y"], 60)
    assert fitted.log_prob(line[60:]).mean() == pytest.approx(expected.mean(), abs=0.05)
    assert "Pareto k" in fitted.warnings[0]


def test_scaling_follows_the_training_rows_and_a_transform_gets_its_jacobian(line):
    def scaled(frame):
        x = (frame["x"] - frame["x"].mean()) / frame["x"].std()
        log_y = np.log(frame["y"])
        return regression(pd.DataFrame({"x": x, "y": log_y - log_y.mean()}))

    frame = line.assign(y=np.exp(line["y"])).sort_values("x")
    x, log_y = frame["x"], np.log(frame["y"])
    x = (x - x[:70].mean()) / x[:70].std()
    expected = regression_scores(x, log_y - log_y[:70].mean(), 70) - log_y[70:].to_numpy()
    assert_scores(sf.from_pymc(scaled), frame, 70, expected, within=0.1)


def test_a_beta_binomial_whose_rows_are_split_by_arm():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"arm": rng.choice(["a", "b"], 60), "trials": rng.integers(5, 20, 60)})
    frame["wins"] = rng.binomial(frame["trials"], np.where(frame["arm"] == "a", 0.3, 0.6))

    def arms(frame):
        with pm.Model() as model:
            for arm, rows in frame.groupby("arm"):
                rate = pm.Beta(f"rate_{arm}", 2, 2)
                pm.Binomial(arm, rows["trials"].to_numpy(), rate, observed=rows["wins"])
        return model

    test = frame[30:]
    totals = frame[:30].groupby("arm").sum().loc[test["arm"]]
    wins, losses = totals["wins"], totals["trials"] - totals["wins"]
    expected = stats.betabinom.logpmf(test["wins"], test["trials"], 2 + wins, 2 + losses)
    assert assert_scores(sf.from_pymc(arms), frame, 30, expected).scored_columns == ("wins",)


def one_latent_per_row(frame):
    with pm.Model(coords={"row": frame.index}) as model:
        latent = pm.Normal("mu", 0, 2) + pm.Normal("z", 0, 1, dims="row")
        pm.Normal("y", latent, 0.3, observed=frame["y"], dims="row")
    return model


def test_a_latent_per_row_is_integrated_out_and_cannot_leak():
    frame = pd.DataFrame({"y": np.random.default_rng(2).normal(1, 1.05, 60)})
    # The held-out rows are the training rows again, under the same labels.
    twice = pd.concat([frame, frame])
    expected = predictive(4 + 1.09 * np.eye(120), twice["y"].to_numpy(), 60)
    fitted = assert_scores(sf.from_pymc(one_latent_per_row), twice, 60, expected, within=0.15)
    exported = fitted.to_arviz()
    assert exported.posterior["z"].dims == ("chain", "draw", "row")
    assert exported.log_likelihood["y"].mean() > expected.mean() + 0.8


def test_a_column_of_latents_broadcasts_over_the_items():
    def shared_latent(frame):
        with pm.Model() as model:
            mean = pm.Normal("mu", 0, 2) + pm.Normal("z", shape=(len(frame), 1))
            pm.Normal("y", mean, 1, observed=frame.to_numpy())
        return model

    rng = np.random.default_rng(6)
    values = rng.normal(size=(70, 1)) + rng.normal(size=(70, 2))
    # A row's sum and difference are independent, and only the sum tells of the mean.
    sums, differences = values.sum(axis=1), values[:, 0] - values[:, 1]
    expected = predictive(16 + 6 * np.eye(70), sums, 50) + np.log(2)
    expected += stats.norm.logpdf(differences[50:], 0, np.sqrt(2))
    frame = pd.DataFrame(values, columns=["u", "v"])
    assert_scores(sf.from_pymc(shared_latent), frame, 50, expected, within=0.15)


def test_a_hierarchical_model_under_grouped_and_plain_folds():
    rng = np.random.default_rng(3)
    school = rng.permutation(np.arange(12).repeat(8))
    y = rng.normal(size=12)[school] + rng.normal(0, 0.5, 96)
    frame = pd.DataFrame({"school": [f"s{number:02}" for number in school], "y": y})

    def schools(frame):
        names, codes = np.unique(frame["school"], return_inverse=True)
        with pm.Model() as model:
            effects = pm.Normal("mu", 0, 2) + pm.Normal("effect", 0, 1, shape=len(names))
            pm.Normal("y", effects[codes], 0.5, observed=frame["y"])
        return model

    covariance = 4 + np.equal.outer(school, school) + 0.25 * np.eye(96)
    model = sf.from_pymc(schools)
    result = sf.compare(frame, model, groups="school", folds=3, workers=0, progress=False)
    for fold in result.design.folds:
        order = np.concatenate([fold.train, fold.test])
        expected = predictive(covariance[np.ix_(order, order)], y[order], len(fold.train))
        assert result.rows["schools"].iloc[fold.test].tolist() == pytest.approx(expected, abs=0.2)
        gap = result.rows["schools"].iloc[fold.test].mean() - expected.mean()
        assert abs(gap) < 4 * np.sqrt(3) * result.table.loc["schools", "mc_error"]

    # Seen schools keep their effects, though two new ones sort before them.
    order = np.argsort(school < 2, kind="stable")
    expected = predictive(covariance[np.ix_(order, order)], y[order], 60)
    assert_scores(model, frame.iloc[order], 60, expected, within=0.2)


def test_blank_cells_are_left_out_of_a_rows_score():
    rng = np.random.default_rng(4)
    values = rng.normal([0, 3], 1, (80, 2))
    values[rng.random(80) < 0.2, 1] = np.nan
    frame = pd.DataFrame(values, columns=["u", "v"])

    def means(frame):
        long = frame.melt().dropna()
        with pm.Model() as model:
            mu = pm.Normal("mu", 0, 2, shape=2)
            pm.Normal("y", mu[(long["variable"] == "v").to_numpy(int)], 1, observed=long["value"])
        return model

    precision = frame[:50].count() + 1 / 4
    by_cell = stats.norm.logpdf(
        frame[50:], frame[:50].sum() / precision, np.sqrt(1 + 1 / precision)
    )
    assert_scores(sf.from_pymc(means), frame, 50, np.nansum(by_cell, axis=1))
    table = sf.compare(frame, sf.from_pymc(means), workers=0, progress=False).table
    assert 'missing="marginalize"' in table.loc["means", "note"]


def test_a_density_on_a_column_of_few_values_sums_to_one(line):
    frame = line.assign(y=line["y"].round())
    fitted = sf.from_pymc(regression, sampler="laplace").fit(frame)
    every_value = pd.DataFrame({"x": 3.0, "y": np.unique(frame["y"])})
    assert np.exp(fitted.log_prob(every_value)).sum() == pytest.approx(1)
    assert "interval" in fitted.remarks[0]


def test_a_censored_value_is_scored_in_the_units_of_the_others():
    def scores(unit):
        def tobit(frame):
            with pm.Model() as model:
                latent = pm.Normal.dist(unit * pm.Normal("mean"), unit)
                pm.Censored("y", latent, lower=0, upper=None, observed=frame["y"])
            return model

        frame = pd.DataFrame({"y": unit * np.random.default_rng(5).normal(size=90).clip(0)})
        return sf.from_pymc(tobit, sampler="laplace").fit(frame[:60]).log_prob(frame[60:])

    assert scores(0.03) - scores(30.0) == pytest.approx(np.log(1000), abs=1e-3)


def normal(mean_of, observed_of=lambda frame: frame["y"]):
    def build(frame):
        with pm.Model() as model:
            mean = pm.Normal("b") * np.asarray(mean_of(frame))
            pm.Normal("y", mean, 1, observed=np.asarray(observed_of(frame), dtype=float))
        return model

    return build


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (normal(lambda frame: frame.sum(axis=1)), "'y' is observed and also feeds its own"),
        (normal(lambda f: f[["y", "x"]], lambda f: f[["x", "y"]]), "feed each other's"),
        (normal(lambda frame: frame["x"], lambda frame: frame["y"] > 2), "does not tell all"),
        (normal(lambda frame: 1.0, lambda frame: frame["y"] - frame["x"]), "Say with `observed`"),
        (normal(lambda frame: 1.0, lambda frame: np.ones(5)), "function's argument"),
        (lambda frame: None, "must return its `pm.Model`"),
    ],
)
def test_a_model_whose_scores_would_mislead_is_refused(line, build, message):
    with pytest.raises(sf.InputError, match=message):
        sf.from_pymc(build).fit(line)


def test_a_predictor_that_depends_on_all_the_rows_is_declined(line):
    ranks = normal(lambda frame: frame["x"].rank(pct=True))
    with pytest.raises(sf.UnsupportedError, match="changes the likelihood of the training rows"):
        sf.from_pymc(ranks, sampler="laplace").fit(line[:60]).log_prob(line[60:])


def test_folds_of_other_sizes_share_one_compilation(line, monkeypatch):
    import nutpie

    calls, compile_model = [], nutpie.compile_pymc_model

    def counted(*args, **options):
        calls.append(args)
        return compile_model(*args, **options)

    monkeypatch.setattr(nutpie, "compile_pymc_model", counted)
    build = normal(lambda frame: frame["x"] - frame["x"].mean())
    model = sf.from_pymc(build, draws=20, tune=20, chains=2)
    result = sf.compare(line, [model, "native.chow_liu"], target="y", folds=4, workers=0)
    assert len(calls) == 1
    assert "Not converged" in result.conditional.loc[model.label, "note"]


@pytest.mark.parametrize("kind", ["censored", "hurdle", "log"])
def test_a_bounded_target_keeps_its_score_and_gets_its_mean(kind):
    def build(frame):
        with pm.Model() as model:
            mean, y = pm.Normal("mean", 0, 1e-3), frame["y"].to_numpy()
            if kind == "censored":
                pm.Censored("y", pm.Normal.dist(mean, 1), lower=0, upper=None, observed=y)
            elif kind == "hurdle":
                pm.HurdleLogNormal("y", 0.5, mean, 0.5, observed=y)
            else:
                pm.Normal("y", mean, 0.5, observed=np.log(y))
        return model

    x, z, coin = np.random.default_rng(5).normal(size=(3, 120))
    y, mean = {
        "censored": (z.clip(0), stats.norm.pdf(0)),
        "hurdle": (np.exp(z / 2) * (coin > 0), np.exp(1 / 8) / 2),
        "log": (np.exp(z / 2), np.exp(1 / 8)),
    }[kind]
    frame = pd.DataFrame({"x": x, "y": y})
    model = sf.from_pymc(build, sampler="laplace", draws=20, chains=2)
    result = sf.compare(frame[:90], model, test=frame[90:], target="y", seeds=1, workers=0)
    found = result.conditional.iloc[0]
    assert found["log_likelihood"] == pytest.approx(
        model.fit(frame[:90]).log_prob(frame[90:]).mean()
    )
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean((y[90:] - mean) ** 2)), rel=0.01)
