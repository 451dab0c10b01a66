from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from helpers import needs

import samefold as sf


@pytest.mark.parametrize(
    "method", ["random", pytest.param("bayes", marks=[needs("tune"), pytest.mark.slow])]
)
def test_tuning_mixed_settings(data, method):
    space = {
        "alpha": sf.Range(1e-3, 1e3, log=True),
        "max_parents": sf.Range(0, 3),
        "score": ["bic", "k2"],
    }
    result = sf.tune(data, "native.hill_climb", space, method=method, budget=20)
    assert result.best["max_parents"] in (1, 2, 3)
    assert 0.03 < result.best["alpha"] < 30
    assert np.array_equal(
        sf.model(result.spec).fit(data).log_prob(data), result.fitted.log_prob(data)
    )


@needs("tune")
@pytest.mark.slow
def test_bayesian_search_stops_when_little_is_left(data):
    result = sf.tune(
        data,
        "native.chow_liu",
        {"alpha": sf.Range(0.01, 100.0, log=True)},
        budget=50,
        min_gain=1e-3,
    )
    grid = sf.tune(
        data, "native.chow_liu", {"alpha": np.geomspace(0.01, 100, 60).tolist()}, method="grid"
    )
    assert len(result.table) < 15
    assert result.table["log_likelihood"].max() > grid.table["log_likelihood"].max() - 2e-3


def test_a_grid_keeps_to_a_given_budget():
    with pytest.raises(sf.InputError, match="3 combinations"):
        sf.tuned("native.chow_liu", {"alpha": [1, 2, 3]}, method="grid", budget=2)


def trials(rows, **options):
    result = sf.tune(rows, "native.chow_liu", {"alpha": [0.1, 1, 10]}, method="grid", **options)
    return result.table["log_likelihood"].tolist()


@pytest.mark.parametrize("option", ["counts", "weights"])
def test_a_frame_takes_counts_and_weights(data, option):
    frame = data.to_frame().assign(n=np.arange(len(data)) % 4)
    train, valid = frame[:200], frame[200:]
    prepared = [sf.Dataset.from_frame(part, **{option: "n"}) for part in (train, valid)]
    assert trials(train, **{option: "n"}) == trials(prepared[0])
    assert trials(train.drop(columns="n"), **{option: train["n"]}) == trials(prepared[0])
    assert trials(train, valid=valid, **{option: "n"}) == trials(prepared[0], valid=prepared[1])
    with pytest.raises(sf.InputError, match="names a column of every part"):
        trials(train, valid=valid, **{option: train["n"]})


def test_inner_folds_keep_groups_whole(data):
    schools = np.arange(len(data)) // 10
    frame = data.to_frame().assign(school=schools)
    assert trials(frame, groups="school") == trials(data.with_attributes(groups=schools))
    assert trials(frame, groups="school") != trials(data)
    with pytest.raises(sf.InputError, match="both training rows and validation rows"):
        trials(frame[:205], valid=frame[205:], groups="school")
    with pytest.raises(sf.InputError, match="two different labels"):
        trials(frame[:10], groups="school")


@pytest.mark.parametrize("space", [None, {"k": [1, 2, 3]}])
def test_an_instance_is_tuned_as_its_name_is(data, space):
    search = {"method": "random", "budget": 3}
    models = sf.native.LatentClass(alpha=2), "native.latent_class:alpha=2"
    by_instance, by_name = (sf.tune(data, model, space, **search) for model in models)
    assert "alpha" not in by_instance.best
    assert by_instance.spec == by_name.spec
    assert by_instance.table.equals(by_name.table)
    assert np.array_equal(by_instance.fitted.log_prob(data), by_name.fitted.log_prob(data))
    first, second = (sf.tuned(model, space, **search) for model in models)
    assert (first.label, first.identity) == (second.label, second.identity)


def test_a_users_dataclass_is_tuned_even_if_it_cannot_be_imported(data):
    @dataclass(frozen=True)
    class Tree:
        alpha: float = 1.0

        def fit(self, data, *, seed=0):
            return sf.native.ChowLiu(alpha=self.alpha).fit(data)

    assert sf.tune(data, Tree(), {"alpha": [1000, 2]}, method="grid").best == {"alpha": 2}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sf.native.ChowLiu(), "no setting 'alfa'"),
        (sf.native.ChowLiu, "Cannot vary"),
        (sf.model("native.chow_liu:alpha=1|2"), "Cannot vary"),
        (object(), "Cannot vary"),
    ],
)
def test_what_cannot_be_tuned_is_refused(model, message):
    with pytest.raises(sf.InputError, match=message):
        sf.tuned(model, {"alfa": [1, 2]}, method="grid")


def test_a_gaussian_network_is_tuned_over_its_own_scores():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)).cumsum(axis=1))
    result = sf.tune(frame, "native.gaussian_network", method="random", budget=12)
    assert set(result.table["score"]) == {"bic", "aic", "bge"}
    assert "validation log density" in result.summary().verdict
    assert "bge" not in sf.tuned("native.hill_climb", method="random").label
