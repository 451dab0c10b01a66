import json
from itertools import count, product

import numpy as np
import pandas as pd
import planted
import pytest
from helpers import needs

import samefold as sf
from samefold.models import selection

PAIR = ["native.independent", "native.chow_liu"]
SCORES = ["log_likelihood", "se", "diff", "diff_se", "margin"]


def coin_flips(rows, columns=12):
    return pd.DataFrame(np.random.default_rng(0).integers(2, size=(rows, columns)))


def repeated_measures():
    rng = np.random.default_rng(0)
    answers = rng.integers(2, size=(80, 14)).repeat(8, axis=0) ^ (rng.random((640, 14)) < 0.1)
    return pd.DataFrame(answers).assign(who=np.arange(80).repeat(8))


@pytest.fixture
def inner(monkeypatch):
    """The row labels on both sides of each inner split that a grid makes."""
    seen, real = [], selection.inner_splits

    def spy(rows, seed, **options):
        made = real(rows, seed, **options)
        seen.extend((train.index, valid.index) for train, valid in made)
        return made

    monkeypatch.setattr(selection, "inner_splits", spy)
    return seen


def test_settings_are_chosen_under_the_same_grouping():
    models = {
        "alone": "native.independent",
        "classes": "native.latent_class",
        "grid": "native.latent_class:k=1|64",
        "tuned": sf.tuned("native.latent_class", {"k": [1, 64]}, method="grid"),
        "stack": sf.Stack(["native.independent", "native.full_joint:alpha=0.001"]),
        "auto": "native.auto:effort=0.1",
    }
    scores = sf.compare(repeated_measures(), models, groups="who", workers=0).table[
        "log_likelihood"
    ]
    assert scores.min() > scores["alone"] - 0.15


def test_time_ordered_folds_never_train_on_later_rows(data, inner):
    days = pd.Series(np.random.default_rng(0).integers(40, size=300))
    dates = (pd.Timestamp("2024-12-20") + pd.to_timedelta(days, "D")).astype(str)
    result = sf.compare(data.to_frame().assign(day=dates), "native.tan:alpha=1|2", time="day")
    outer = [(fold.train, fold.test) for fold in result.design.folds]
    assert len(outer) == 5 < len(inner)
    assert all(days[train].max() < days[test].min() for train, test in outer + inner)
    assert result.rows.index.equals(days.index[days > days[outer[0][0]].max()])
    assert "5 time-ordered folds" in repr(result)
    assert "day" not in result.design.schema


def test_a_label_per_row_names_its_fold(data, inner):
    labels = np.array(list("cab") * 100)
    result = sf.compare(data, [*PAIR, "native.tan:alpha=1|2"], folds=labels)
    for label in "abc":
        held_out = np.flatnonzero(labels == label)
        fitted = sf.model(PAIR[1]).fit(data.take(np.flatnonzero(labels != label)))
        assert np.array_equal(
            result.rows[PAIR[1]].iloc[held_out], fitted.log_prob(data.take(held_out))
        )
    assert inner
    assert not any(set(labels[train]) & set(labels[valid]) for train, valid in inner)
    shuffled = pd.Series(labels).sample(frac=1, random_state=0)
    assert sf.compare(data, PAIR, folds=shuffled).rows.equals(result.rows[PAIR])


@needs("sklearn")
@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        ("KFold", {}, {}),
        ("RepeatedKFold", {"n_splits": 3, "n_repeats": 2, "random_state": 0}, {}),
        ("ShuffleSplit", {"random_state": 0, "train_size": 0.5}, {}),
        ("ShuffleSplit", {"random_state": 0, "n_splits": 1}, {}),
        ("TimeSeriesSplit", {"gap": 5}, {}),
        ("LeaveOneOut", {}, {}),
        ("StratifiedKFold", {}, {"stratify": "x1"}),
        ("GroupKFold", {}, {"groups": np.arange(300) // 7}),
    ],
)
def test_scikit_learns_splitters_are_followed(data, tmp_path, name, settings, options):
    from sklearn import model_selection

    splitter, scores = getattr(model_selection, name)(**settings), []
    for train, test in splitter.split(data.codes, data.columns[0], options.get("groups")):
        fitted = sf.model(PAIR[1]).fit(data.take(train))
        scores.append(pd.Series(fitted.log_prob(data.take(test)), test))
    expected = pd.concat(scores).groupby(level=0).mean()
    result = sf.compare(data, PAIR, folds=splitter, out=tmp_path, **options)
    assert result.rows[PAIR[1]].to_dict() == pytest.approx(expected.to_dict())
    assert np.isfinite(result.table[SCORES].to_numpy()).all()
    assert sf.load(tmp_path).table.equals(result.table)


@needs("sklearn")
def test_a_splitter_in_time_order_orders_the_inner_folds(data, inner):
    from sklearn.model_selection import TimeSeriesSplit

    sf.compare(data, "native.tan:alpha=1|2", folds=TimeSeriesSplit(3))
    assert inner
    assert all(train.max() < valid.min() for train, valid in inner)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": np.zeros(300)}, "two different labels"),
        ({"folds": [0, 1]}, "2 labels for 300 rows"),
        ({"folds": [([0, 1], [1, 2])]}, "on both sides"),
        ({"folds": [([0, 1], [999])]}, "positions among 300 rows"),
        ({"folds": np.arange(300) % 3, "groups": np.arange(300) // 2}, "Keep each group"),
        ({"folds": np.arange(300) % 3, "time": True}, "later than held-out"),
        ({"folds": np.arange(300) % 3, "repeats": 2}, "no repeats"),
        ({"time": ["1/2/2024"] * 300}, "ISO form"),
        ({"time": np.arange(300) % 3}, "6 different times"),
        ({"seeds": 3}, "single split"),
    ],
)
def test_folds_that_cannot_be_kept_are_refused(data, options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.compare(data, PAIR, **options)


@pytest.mark.parametrize("options", [{}, {"repeats": 3, "stratify": "x1"}, {"groups": "site"}])
def test_counts_give_the_leaderboard_of_the_expanded_table(data, options):
    frame = data.to_frame().assign(site=np.arange(300) % 9)
    counted = frame.value_counts().rename("n").reset_index()
    expanded = counted.loc[counted.index.repeat(counted["n"])].drop(columns="n")
    models = [*PAIR, "native.latent_class", planted.Tree(alpha=2)]
    ours = sf.compare(counted, models, counts="n", target="x2", workers=0, **options)
    theirs = sf.compare(expanded, models, target="x2", workers=0, **options)
    numbers = [*SCORES, "accuracy", "log_loss", "calibration_error", "kl"]
    assert ours.table[numbers].to_numpy() == pytest.approx(
        theirs.table[numbers].to_numpy(), abs=1e-9
    )
    assert ours.rows.to_numpy() == pytest.approx(theirs.rows.groupby(level=0).mean().to_numpy())


def test_weighted_scores_are_weighted_means_on_any_scale(data):
    weights = np.random.default_rng(0).lognormal(size=300)
    small, large = (sf.compare(data, PAIR, weights=s * weights, target="all") for s in (1, 1e6))
    means = np.average(small.rows, axis=0, weights=weights)
    assert small.table.loc[PAIR, "log_likelihood"].tolist() == pytest.approx(means)
    assert small.table.loc[PAIR[0], "pseudo_log_likelihood"] == pytest.approx(means[0])
    numbers = [*SCORES, "accuracy", "log_loss", "kl"]
    assert small.table[numbers].to_numpy() == pytest.approx(large.table[numbers].to_numpy())


def test_a_model_that_ignores_weights_is_declined_in_its_worker(data):
    weights = np.random.default_rng(0).lognormal(size=300)
    models = [planted.Tree(), planted.ReadsEnvironment(), PAIR[0]]
    result = sf.compare(data, models, weights=weights)
    assert result.table.loc["Tree", "status"] == "declined"
    assert np.allclose(result.rows["ReadsEnvironment"], result.rows[PAIR[0]])


def test_the_command_line_takes_them_all(run, data, tmp_path):
    rng = np.random.default_rng(0)
    frame = data.to_frame().assign(
        n=rng.integers(1, 4, 300), w=rng.random(300), t=np.arange(300) // 3
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    shared = "compare", "t.csv", "-m", PAIR[1], "--counts", "n", "--weights", "w", "--json"
    for flags, options in (
        (["--time", "t"], {"time": "t"}),
        (["--fold-column", "x2", "--drop", "t"], {"folds": "x2"}),
        (["--in-order", "--drop", "t"], {"time": True}),
    ):
        rows = frame.drop(columns="t") if "--drop" in flags else frame
        expected = sf.compare(rows, PAIR[1], counts="n", weights="w", **options).table
        (line,) = json.loads(run(*shared, *flags).stdout)["models"]
        assert line["log_likelihood"] == pytest.approx(expected["log_likelihood"].iloc[0])


@pytest.mark.parametrize("options", [{}, {"stratify": 0}, {"groups": np.arange(1200) // 2 % 300}])
def test_copies_stay_in_one_fold(options):
    frame = pd.concat([coin_flips(300)] * 4, ignore_index=True)
    models = ["native.full_joint", "native.latent_class", PAIR[0]]
    result = sf.compare(frame, models, **options)
    assert result.table["log_likelihood"].max() < 12 * np.log(0.5) + 0.01
    assert "copies kept with their originals" in result.design.summary()


def test_a_few_copies_and_copied_sequences_are_found():
    wide = coin_flips(1000, 30)
    assert sf.compare(pd.concat([wide, wide[:50]]), PAIR).design.copies == 50
    lines = coin_flips(200, 40).to_numpy().tolist()
    sequences = sf.Sequences.from_lists(lines + lines[:60])
    assert sf.compare(sequences, "native.markov_chain").design.copies == 60


def test_a_doubled_table_keeps_its_common_patterns_in_every_fold(data):
    result = sf.compare(pd.concat([data.to_frame()] * 2), "native.full_joint")
    assert result.design.copies >= 300
    assert np.bincount(result.design.groups).max() < 8


def test_given_folds_that_part_copies_are_kept_with_a_warning():
    frame = pd.concat([coin_flips(300)] * 2, ignore_index=True)
    for options in ({"folds": np.arange(600) // 100}, {"test": frame[:100]}):
        assert "exact copies of training rows" in repr(sf.compare(frame, PAIR, **options))
    assert "copies" not in repr(sf.compare(frame, PAIR, folds=np.arange(600) % 5))


@pytest.mark.parametrize(("columns", "rows"), [(6, 200), (8, 1000), (12, 2000), (20, 20_000)])
def test_repeats_by_chance_are_left_alone(columns, rows):
    for seed in range(10):
        frame = sf.random_network(columns, edges=2 * columns - 3, seed=seed).sample(rows)
        assert sf.compare(frame, PAIR[0]).design.groups is None


def test_so_are_those_of_public_tables(shared):
    names = "nltcs", "msnbc", "kdd", "kosarek"
    tables = [sf.load_benchmark(name, shared / "data/debd").train for name in names]
    tables += [sf.read(shared / "data/tables" / n) for n in ("house-votes-84.data", "iris.csv")]
    assert [sf.compare(table, PAIR[0]).design.copies for table in tables] == [0] * 6


@pytest.mark.parametrize("rows", [500, 3000])
def test_totals_of_other_columns_make_no_copies(rows):
    items = coin_flips(rows, 10)
    frame = items.assign(total=items.sum(axis=1), half=items.iloc[:, :5].sum(axis=1))
    assert sf.compare(frame, PAIR[0]).design.copies == 0
    assert sf.compare(pd.concat([frame, frame[1:]]), PAIR[0]).design.copies >= 0.9 * rows


def test_replicates_of_a_balanced_experiment_are_no_copies():
    cells = pd.DataFrame(list(product(range(2), repeat=8)) * 2)
    outcome = cells[0] ^ (np.random.default_rng(0).random(512) < 0.1)
    assert sf.compare(cells.assign(outcome=outcome), PAIR[0]).design.copies == 0


def test_a_table_that_is_not_quite_doubled_is_found():
    frame = sf.random_network(10).sample(3000)
    assert sf.compare(frame, PAIR[0]).design.copies == 0
    assert sf.compare(pd.concat([frame, frame[30:]]), PAIR[0]).design.copies > 2500


def test_time_is_cut_between_groups(data):
    groups = np.arange(300) // 7
    for fold in sf.compare(data, PAIR[0], time=True, groups=groups).design.folds:
        assert groups[fold.train].max() < groups[fold.test].min()
    with pytest.raises(sf.InputError, match="groups overlap in time"):
        sf.compare(data, PAIR[0], time=True, groups=np.arange(300) % 7)


def test_a_test_set_that_is_earlier_than_the_training_rows_is_refused(data):
    frame = data.to_frame().assign(t=np.arange(300))
    with pytest.raises(sf.InputError, match="later than held-out"):
        sf.compare(frame[100:], PAIR[0], test=frame[:100], time="t")


def test_a_model_whose_use_of_weights_cannot_be_seen_is_declined(data):
    class Unseeded:
        def fit(self, rows, *, seed=0):
            return sf.model("native.independent", alpha=1 + next(calls)).fit(rows)

    calls, weights = count(), 1.0 + np.arange(300) % 3
    line = sf.compare(data, [Unseeded()], weights=weights, workers=0).table.iloc[0]
    assert line["status"] == "declined"
    assert "takes_weights" in line["note"]


def test_misleading_weights_are_pointed_out(data, caplog):
    sf.compare(data.to_frame().assign(Freq=1 + np.arange(300) % 4), PAIR[0], weights="Freq")
    assert "'Freq' looks like counts" in caplog.text
    result = sf.compare(data, PAIR, weights=np.where(np.arange(300), 1, 1e6))
    assert "count as only 1.0 independent" in " ".join(result.design.doubts())
