import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samefold as sf
from samefold.selection.strategies import LadderSearch
from samefold.splits import k_fold


@given(st.integers(5, 60), st.integers(2, 5), st.integers(0, 99))
def test_folds_partition_the_rows_and_keep_strata(rows, count, seed):
    strata = np.random.default_rng(seed).integers(3, size=rows)
    folds = k_fold(rows, count, seed=seed, strata=strata)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(rows))
    assert all(sorted([*fold.train, *fold.test]) == list(range(rows)) for fold in folds)
    assert (
        np.ptp([np.bincount(strata[fold.test], minlength=3) for fold in folds], axis=0).max() <= 1
    )


def test_groups_stay_together():
    groups = np.arange(100) % 13
    for fold in k_fold(100, 4, groups=groups, repeats=2):
        assert not set(groups[fold.train]) & set(groups[fold.test])


def test_a_grid_is_scored_on_the_validation_rows(data):
    train, valid = data.take(np.arange(200)), data.take(np.arange(200, 300))
    fitted = sf.model(
        "native.markov_chain", order=sf.Grid(0, 1, 4), alpha=sf.Grid(0.1, 1)
    ).fit_validated(train, valid)
    curve = fitted.selection.curve
    direct = [
        sf.model("native.markov_chain", order=order, alpha=alpha).fit(train).log_prob(valid).mean()
        for order, alpha in zip(curve["order"], curve["alpha"], strict=True)
    ]
    assert len(curve) == 6
    assert curve["log_likelihood"].tolist() == pytest.approx(direct)
    assert fitted.log_prob(valid).mean() == pytest.approx(max(direct))


def test_without_validation_rows_the_choice_is_refitted_to_all(data):
    fitted = sf.model("native.markov_chain:order=0|2").fit(data)
    plain = sf.model("native.markov_chain", **fitted.selection.chosen).fit(data)
    assert np.array_equal(fitted.log_prob(data), plain.log_prob(data))


@pytest.mark.parametrize("peak", [1, 4, 9])
def test_a_ladder_finds_a_single_peak(peak):
    seen = {}

    def evaluate(settings):
        return seen.setdefault(settings["k"], -1.0 - abs(settings["k"] - peak))

    LadderSearch({"k": 4}, (("k", sf.Grid(range(1, 12))),)).explore(evaluate, 0)
    assert max(seen, key=seen.get) == peak
    assert len(seen) < 11
