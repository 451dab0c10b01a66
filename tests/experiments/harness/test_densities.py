"""A stranger's density: its spikes, its integral, and whether it is one at all."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import needs
from scipy import special, stats
from strangers import Formula, Kernels, Normal, Scorer, compare

import samefold as sf
from samefold.experiments.harness.copies import unexplained_copies


def correlated(columns, rows=600, correlation=0.5):
    rng = np.random.default_rng(columns)
    shared, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, columns))
    values = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    return pd.DataFrame(values).add_prefix("x")


def split(frame, models, **options):
    """One fit each, scored on the last quarter of the rows."""
    cut = len(frame) * 3 // 4
    return compare(frame[:cut], models, test=frame[cut:], seeds=1, **options)


def has_spikes(result):
    return result.table["note"].str.contains("spikes").to_dict()


def test_narrow_kernels_on_rounded_numbers_do_not_win():
    frame = (correlated(2, 200) / 2).round(1)
    models = {"normal": Normal(), "mixed": Kernels(1e-4, 0.5), "bare": Kernels(1e-4)}
    result = split(frame, models)
    assert result.ranked.index.tolist() == ["normal", "mixed", "bare"]
    assert has_spikes(result) == {"normal": False, "mixed": True, "bare": True}
    # The kernels' half of the mass is not found in the cells.
    assert result.table.loc["mixed", "diff"] == pytest.approx(np.log(0.5), abs=0.01)


def test_the_width_of_a_spike_on_zeros_makes_no_difference():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.gamma(2, size=400) * (rng.random(400) < 0.7)})

    def spike(width):
        def score(frame):
            at_zero = np.log(0.3) + stats.norm.logpdf(frame["x"], 0, width)
            return np.logaddexp(at_zero, np.log(0.7) + stats.gamma.logpdf(frame["x"], 2))

        return Formula(score)

    infinite = Formula(lambda f: np.where(f["x"] == 0, np.inf, spike(1e-9).score(f)))
    models = {"1e-9": spike(1e-9), "1e-6": spike(1e-6), "inf": infinite, "sensible": spike(0.01)}
    result = compare(frame, models, folds=2)
    scores = result.table["log_likelihood"]
    assert scores.index[0] == "sensible"
    assert scores[["1e-6", "inf"]].tolist() == pytest.approx([scores["1e-9"]] * 2, abs=1e-6)
    assert float(result.table.loc["1e-9", "mass"].lstrip(">")) == pytest.approx(0.7, abs=0.03)


def test_spikes_on_whole_numbers_do_not_win():
    frame = (20 * correlated(3, 300)).round()
    result = split(frame, {"normal": Normal(), "spikes": Kernels(1e-3, 0.5, by_column=True)})
    assert result.ranked.index.tolist() == ["normal", "spikes"]
    assert has_spikes(result) == {"normal": False, "spikes": True}


@pytest.mark.parametrize("copies", [100, 3])
def test_a_memoriser_gains_nothing_from_copies_in_given_folds(copies):
    frame = correlated(8, 1000)
    models = {"normal": Normal(), "memoriser": Kernels(1e-12, 0.01)}
    result = compare(frame[:200], models, test=pd.concat([frame[200:], frame[:copies]]), seeds=1)
    assert result.table.loc["memoriser", "diff"] == pytest.approx(np.log(0.99), abs=1e-3)
    assert has_spikes(result)["memoriser"]


@pytest.mark.parametrize(
    ("truth", "digits"),
    [
        (stats.norm(3, 0.45), 1),
        (stats.lognorm(0.5, scale=2), 1),
        (stats.gamma(3, scale=0.4), 1),
        (stats.expon(scale=40), 0),
        (stats.poisson(300), 0),
    ],
    ids=["normal", "lognormal", "gamma", "exponential", "poisson"],
)
def test_a_smooth_density_keeps_its_own_scores_on_rounded_numbers(truth, digits):
    frame = pd.DataFrame(truth.rvs((150, 2), random_state=0).round(digits), columns=["a", "b"])
    log_density = getattr(truth, "logpmf", None) or truth.logpdf
    result = compare(frame, {"true": Formula(lambda rows: log_density(rows).sum(axis=1))})
    assert result.design.schema.real_names == ("a", "b")
    assert result.rows["true"].tolist() == log_density(frame).sum(axis=1).tolist()
    assert result.table.loc["true", ["mass", "note"]].tolist() == ["integrated", ""]


@pytest.mark.parametrize("columns", [1, 4])
def test_a_count_model_is_summed_over_the_whole_numbers(columns):
    frame = pd.DataFrame(stats.poisson(300).rvs((400, columns), random_state=0)).add_prefix("x")

    def poisson(rows):
        return stats.poisson.logpmf(rows, 300).sum(axis=1)

    def strict(rows):
        if (rows < 0).any(axis=None) or (rows % 1).any(axis=None):
            raise ValueError("Counts are whole numbers from 0.")
        return poisson(rows)

    models = {"right": Formula(poisson), "strict": Formula(strict)}
    models["floored"] = Formula(lambda rows: poisson(np.floor(rows)))
    models["doubled"] = Formula(lambda rows: poisson(rows) + np.log(2))
    result = split(frame, models)
    assert result.table.loc["doubled", "status"] == "invalid"
    for label in ("right", "strict", "floored"):
        assert result.rows[label].tolist() == poisson(frame[300:]).tolist()
        assert result.table.loc[label, "note"] == ""


@pytest.mark.parametrize("columns", [1, 2, 5, 11, 30])
@pytest.mark.parametrize("scale", ["z", "log"])
@pytest.mark.parametrize("unit", [0.2, 5.0])
def test_a_forgotten_jacobian_is_caught_in_both_directions(columns, scale, unit):
    frame = unit * (correlated(columns) if scale == "z" else np.exp(correlated(columns) / 2))
    table = split(frame, {"right": Normal(scale), "wrong": Normal(scale, False)}).table
    assert table.loc["right", ["status", "note"]].tolist() == ["ok", ""]
    if columns <= 2:
        assert table.loc["right", "mass"] == "integrated"
    else:
        assert float(table.loc["right", "mass"].split("±")[0]) == pytest.approx(1, abs=0.07)
    assert "Jacobian" in table.loc["wrong", "note"]
    assert table.loc["wrong", "status"] == ("invalid" if unit > 1 or columns <= 2 else "ok")


def ridge(columns):
    return stats.multivariate_normal(np.zeros(columns), 0.999 + 0.001 * np.eye(columns))


@pytest.mark.parametrize("columns", [1, 2, 11])
@pytest.mark.parametrize("shape", ["cauchy", "student", "ridge", "uniform", "gamma", "beta"])
def test_an_awkward_density_that_is_right_raises_no_alarm(columns, shape):
    joint = {"ridge": ridge(columns), "student": stats.multivariate_t(np.zeros(columns), df=2)}
    each = {
        "cauchy": stats.cauchy(),
        "uniform": stats.uniform(2, 3),
        "gamma": stats.gamma(0.5),
        "beta": stats.beta(0.7, 0.7),
    }
    if shape in joint:
        values, score = joint[shape].rvs(600, random_state=0), joint[shape].logpdf
    else:
        values = each[shape].rvs((600, columns), random_state=0)
        score = lambda rows: each[shape].logpdf(rows).sum(axis=1)  # noqa: E731
    line = split(pd.DataFrame(values).add_prefix("x"), [Formula(score)]).table.iloc[0]
    assert (line["status"], line["note"]) == ("ok", "")
    assert columns > 2 or line["mass"] == "integrated"


@pytest.mark.parametrize("columns", [1, 4])
def test_a_mixed_table_is_summed_over_its_states_and_blanks(columns):
    rng = np.random.default_rng(0)
    frame = correlated(columns, correlation=0).assign(kind=rng.integers(3, size=600))
    frame["x0"] = (frame["x0"] + 3 * frame["kind"]).mask(rng.random(600) < 0.2)

    def given_kind(rows):
        first = np.log(0.8) + stats.norm.logpdf(rows["x0"], 3 * rows["kind"])
        rest = stats.norm.logpdf(rows.drop(columns=["x0", "kind"])).sum(axis=1)
        return np.where(rows["x0"].isna(), np.log(0.2), first) + rest

    models = {"right": Formula(lambda f: given_kind(f) - np.log(3)), "wrong": Formula(given_kind)}
    table = split(frame, models).table
    assert table["status"].to_dict() == {"right": "ok", "wrong": "invalid"}
    assert table.loc["right", "mass"].startswith("integrated" if columns == 1 else ("0.9", "1.0"))


def test_a_narrow_peak_that_the_grid_misses_is_no_missing_jacobian():
    x, noise = correlated(2, correlation=0).to_numpy().T
    frame = pd.DataFrame({"x": x, "y": x + 0.3 + noise * np.where(np.arange(600) % 3, 1, 1e-4)})

    def score(rows):
        gaps = rows["y"] - rows["x"] - 0.3
        parts = [stats.norm.logpdf(gaps, 0, sd) for sd in (1, 1, 1e-4)]
        return stats.norm.logpdf(rows["x"]) + special.logsumexp(parts, axis=0, b=1 / 3)

    assert split(frame, [Formula(score)]).table["status"].tolist() == ["ok"]


def test_a_formula_for_positive_numbers_need_not_rule_out_the_others():
    frame = pd.DataFrame({"x": stats.expon.rvs(size=200, random_state=0)})
    frame["y"] = frame["x"].to_numpy()[::-1]
    models = {"exponential": Formula(lambda rows: -rows["x"] - rows["y"])}
    models["half-normal"] = Formula(lambda rows: stats.norm.logpdf(rows).sum(axis=1) + np.log(4))
    result = split(frame, models, target="y")
    assert result.table["mass"].tolist() == ["integrated"] * 2
    expected = -frame["y"][150:].mean()
    assert result.conditional.loc["exponential", "log_likelihood"] == pytest.approx(
        expected, abs=0.01
    )


def test_a_model_that_reads_numbers_without_saying_so_is_scored_as_a_density():
    frame = correlated(2) / 100
    models = {"declared": Normal(), "silent": Normal(takes_real_columns=False)}
    models["wrong"] = replace(models["silent"], scale="z", has_jacobian=False)
    result = compare(frame, models, target="x0", folds=2)
    assert result.rows["silent"].equals(result.rows["declared"])
    assert result.conditional.loc["silent", "diff"] == 0
    assert "scored as a density" in result.table.loc["silent", "note"]
    assert "Jacobian" in result.table.loc["wrong", "note"]


def test_a_model_of_bins_stays_one_and_an_unclear_model_is_told_what_to_set():
    class OfBins:
        def fit(self, data, *, seed=0):
            return sf.native.ChowLiu().fit(data)

    class Flat:
        def fit(self, data, *, seed=0):
            return self

        def log_prob(self, data):
            return np.full(len(data.measurements["x0"]), -np.log(100))

    result = split(correlated(2), [OfBins(), Flat(), "native.chow_liu"])
    assert result.rows["OfBins"].equals(result.rows["native.chow_liu"])
    assert result.table.loc["Flat", "status"] == "declined"
    assert "takes_real_columns = True" in result.table.loc["Flat", "note"]


@needs("sklearn")
@pytest.mark.filterwarnings("ignore:invalid value")
def test_infinite_numbers_decline_the_densities_and_the_rest_are_ranked():
    from sklearn.mixture import GaussianMixture

    frame = correlated(2)
    frame.loc[5, "x1"] = np.inf
    densities = [Formula(ridge(2).logpdf), Normal(), GaussianMixture(), "native.gaussian_mixture"]
    result = compare(frame, [*densities, "native.chow_liu"], target="x1")
    assert result.table["status"].tolist() == ["ok", *["declined"] * 4]
    assert result.table["note"][1:].str.contains("'x1' is infinite").all()
    assert np.isfinite(result.table.loc["native.chow_liu", "rmse"])
    assert not result.failed


@needs("sklearn")
def test_a_wrapped_density_is_probed_too():
    from sklearn.neighbors import KernelDensity

    frame = correlated(1).round(1)
    result = split(frame, {"narrow": KernelDensity(bandwidth=1e-3), "normal": Normal()})
    assert has_spikes(result) == {"normal": False, "narrow": True}
    assert result.ranked.index[0] == "normal"


def test_a_table_of_recorded_numbers_is_declined():
    frame = correlated(1).round(1)

    class Table(Normal):
        def fit(self, data, *, seed=0):
            shares = np.log(frame["x0"].value_counts(normalize=True))
            return Scorer(lambda rows: shares.loc[rows["x0"]], ("x0",))

    assert "between the recorded ones" in split(frame, [Table()]).table["note"].iloc[0]


@pytest.mark.parametrize(("columns", "digits"), [(2, 9), (5, 1), (11, 1)])
def test_copies_are_judged_by_their_numbers(columns, digits):
    frame = correlated(columns, 2000, 0.8).round(digits)
    assert unexplained_copies(sf.Dataset.from_frame(frame)) is None
    copies = unexplained_copies(sf.Dataset.from_frame(pd.concat([frame, frame[:300]])))
    assert copies.groups.tolist() == [*range(2000), *range(300)]


def test_the_copies_in_public_tables(shared):
    wine = unexplained_copies(sf.read(shared / "data/measurements/winequality-red.csv"))
    assert wine.rows == 240
    for name in ("measurements/faithful.csv", "tables/iris.csv", "tables/titanic_train.csv"):
        assert unexplained_copies(sf.read(shared / "data" / name)) is None


def test_a_stack_answers_only_for_its_strangers_spikes():
    frame = correlated(2, 300).clip(lower=0)
    members = {"smooth": Normal(), "spiky": Kernels(1e-9, 0.3, by_column=True)}
    stacks = {label: sf.Stack([one, "native.chow_liu"]) for label, one in members.items()}
    result = split(frame, stacks)
    assert has_spikes(result) == {"smooth": False, "spiky": True}
    assert result.ranked.index.tolist() == ["smooth", "spiky"]


def test_a_row_that_outweighs_the_rest_is_named():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2))).add_prefix("x")
    assert sf.compare(frame, "native.gaussian_network").table["note"].item() == ""
    frame.loc[17, "x0"] = 999_999
    assert "Row 17 scores" in sf.compare(frame, "native.gaussian_network").table["note"].item()


def test_a_column_with_no_training_number_is_declined():
    frame = pd.DataFrame(np.random.default_rng(0).normal(100, size=(200, 2))).add_prefix("x")
    frame.loc[100:, "x0"] = np.nan
    models = ["native.gaussian_network", "native.gaussian_mixture:k=1", "native.chow_liu:bins=3"]
    table = sf.compare(frame, models, folds=frame.index // 100).table
    assert set(table["note"]) == {"Column 'x0' has no number in the training rows."}


def test_a_drawn_curve_keeps_the_mass_of_a_heap():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(600) * (rng.random(600) < 0.3)})
    result = sf.compare(frame, ["native.independent", "native.gaussian_mixture:k=3"], folds=2)
    for label in result.table.index:
        (curve,) = result.fits(label)[0].marginals
        assert np.mean(curve.curve) * (curve.high - curve.low) == pytest.approx(1, abs=0.04)
