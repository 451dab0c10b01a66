from itertools import product

import numpy as np
import pytest
from helpers import needs, table
from hypothesis import given
from hypothesis import strategies as st

import samefold as sf
from samefold.experiments.studies.iris import iris_study


@needs("sklearn")
def test_iris_by_bayes_theorem():
    study = iris_study(flower=(7, 3, 5, 2))
    observed = study["observed"]
    assert observed.loc["versicolor"].tolist() == pytest.approx(
        [50 / 150, 13 / 50, 17 / 150, 13 / 17]
    )
    assert observed["posterior"].tolist() == pytest.approx([0, 13 / 17, 4 / 17])
    assert study["what-if-1"]["posterior"].tolist() == pytest.approx([0, 23 / 27, 4 / 27])
    assert study["what-if-2"]["posterior"].tolist() == pytest.approx([0, 104 / 108, 4 / 108])
    assert study["what-if-3"]["posterior"].tolist() == pytest.approx([17 / 34, 13 / 34, 4 / 34])


def test_full_joint_smooths_over_every_feature_vector():
    fitted = sf.model("native.full_joint").fit(table([[0, 0, 0], [0, 0, 0], [1, 2, 1]], [2, 3, 2]))
    assert fitted.explain({"x1": 0, "x2": 0})["likelihood"].tolist() == pytest.approx(
        [3 / 8, 1 / 7]
    )
    assert fitted.explain({"x1": 0})["likelihood"].tolist() == pytest.approx([5 / 8, 3 / 7])


@pytest.mark.parametrize("name", ["naive_bayes", "tan", "full_joint"])
def test_explanations_agree_with_predictions(data, name):
    fitted, frame = sf.model(f"native.{name}", target="x2").fit(data), data.to_frame().head(1)
    steps = fitted.explain(frame.drop(columns="x2").iloc[0].to_dict())
    assert steps["posterior"].tolist() == pytest.approx(
        fitted.predict_proba(frame, "x2").iloc[0].tolist()
    )
    assert (steps["prior"] * steps["likelihood"] / steps["evidence"]).tolist() == pytest.approx(
        steps["posterior"].tolist()
    )
    assert fitted.predict(frame).iloc[0] == steps["posterior"].idxmax()
    with pytest.raises(sf.InputError, match="sum to 1"):
        fitted.explain({}, prior={0: 0.8, 1: 0.8})


@given(
    st.lists(st.lists(st.sampled_from("ab"), max_size=5), min_size=1, max_size=8), st.integers(0, 3)
)
def test_sequence_chains_count_by_hand(lists, order):
    events = [
        [tuple(padded[i : i + order + 1]) for i in range(len(own) + 1)]
        for own in lists
        for padded in [["^"] * order + own + ["$"]]
    ]
    flat = [event for own in events for event in own]
    contexts = [event[:-1] for event in flat]
    right = [
        sum(np.log((flat.count(e) + 1) / (contexts.count(e[:-1]) + 3)) for e in own)
        for own in events
    ]
    fitted = sf.model("native.markov_chain", order=order).fit(sf.Sequences.from_lists(lists, "ab"))
    assert fitted.log_prob(lists) == pytest.approx(right)


def test_sequence_chains_sum_to_one_sample_and_predict():
    fitted = sf.model("native.markov_chain", order=2, alpha=0.5).fit(
        sf.Sequences.from_lists(["a", "ab", "", "b", "ba"] * 9)
    )
    everything = [list(own) for length in range(13) for own in product("ab", repeat=length)]
    assert np.exp(fitted.log_prob(everything)).sum() == pytest.approx(1, abs=1e-4)
    assert list(fitted.sample(20_000)).count(["a", "b"]) / 20_000 == pytest.approx(
        np.exp(fitted.log_prob(["ab"])[0]), abs=0.01
    )
    assert fitted.predict_next("a").tolist() == pytest.approx(np.array([0.5, 9.5, 9.5]) / 19.5)
