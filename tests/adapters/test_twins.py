import os
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
from helpers import joint, needs, table

import samefold as sf
from samefold.experiments.checks.cases import drawn, with_unseen_states
from samefold.posterior.draws import prior_draws

pytestmark = pytest.mark.slow


def twin(spec, *values):
    return pytest.param(spec, *values, marks=needs(spec.partition(".")[0]))


@pytest.mark.parametrize("alpha", [0, 0.3])
@pytest.mark.parametrize(
    ("spec", "sizes"),
    [
        twin("pgmpy.chow_liu", (2, 3, 4, 2)),
        twin("pgmpy.tan:target=x2", (2, 3, 4, 2, 3)),
        twin("pomegranate.chow_liu", (3, 3, 3, 3)),
        twin("pomegranate.markov_chain:order=2", (2, 1, 4, 3)),
        twin("pomegranate.markov_chain:order=0", (2, 3)),
        twin("sklearn.naive_bayes", (2, 1, 4, 3)),
    ],
)
def test_twins_give_the_same_distribution(spec, sizes, alpha):
    data = drawn(sizes, 500)
    data = data if "pomegranate.chow" in spec else with_unseen_states(data)
    native = sf.model(f"native.{spec.partition('.')[2]}", alpha=alpha).fit(data)
    assert joint(sf.model(spec, alpha=alpha).fit(data)) == pytest.approx(joint(native), abs=1e-6)


@pytest.mark.parametrize(
    "spec",
    [
        twin(s)
        for s in ("pgmpy.hill_climb", "pyagrum.hill_climb", "pyagrum.tabu", "pomegranate.exact")
    ],
)
def test_searches_keep_isolated_and_constant_columns(spec):
    frame = drawn((2, 3, 2), 2000).to_frame().assign(same="c", alone=np.arange(2000) % 2)
    fitted = sf.model(spec).fit(frame)
    assert joint(fitted).sum() == pytest.approx(1)
    assert sf.network_score(fitted, frame) == pytest.approx(
        sf.network_score(sf.model("native.exact").fit(frame), frame)
    )
    assert max(map(len, sf.model(spec, max_parents=1).fit(frame).network.parents)) == 1


@pytest.mark.parametrize("spec", [twin("pgmpy.chow_liu"), twin("pyagrum.hill_climb")])
def test_library_inference_matches_native(spec, data):
    fitted = sf.model(spec).fit(data)
    native = sf.native.fitted.FittedNetwork(fitted.network)
    rows = pd.DataFrame({"x2": [0, 2], "x5": [np.nan, 1]})
    assert fitted.posteriors(rows).to_numpy() == pytest.approx(native.posteriors(rows).to_numpy())
    assert fitted.log_evidence(rows) == pytest.approx(native.log_evidence(rows))
    assert fitted.impute(rows).equals(native.impute(rows))
    with pytest.raises(sf.ImpossibleEvidenceError):
        sf.model(spec, alpha=0).fit(with_unseen_states(data)).query("x2", {"x1": 2})


@needs("pgmpy")
def test_pgmpy_keeps_columns_joined_by_no_information():
    data = table([[0, 0, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0], [1, 1, 1, 1]], [2] * 4)
    assert np.exp(sf.model("pgmpy.chow_liu", alpha=0).fit(data).log_prob(data)) == pytest.approx(
        [0.25] * 4
    )


@needs("pgmpy")
def test_pgmpy_ignores_the_hash_seed():
    script = (
        "import samefold as sf; rows = sf.random_network(8).sample(500)\n"
        "print(sf.model('pgmpy.hill_climb').fit(rows).network.edges)"
    )
    runs = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": s}
        )
        for s in "12"
    )
    assert len(set(runs)) == 1


@needs("pomegranate")
def test_pomegranate_declines_the_tree_that_it_gets_wrong(data):
    line = sf.compare(data, "pomegranate.chow_liu", workers=0).table.iloc[0]
    assert line["status"] == "declined"
    assert "unequal" in line["note"]


@needs("pomegranate")
@pytest.mark.parametrize("steps", [1, 2, 10])
def test_latent_class_follows_pomegranate_step_for_step(data, steps):
    start = prior_draws(data.schema, 3, 5.0, 2.0, 1, np.random.default_rng(0)).last(0)
    ours, theirs = (
        sf.model(f"{b}.latent_class", max_iter=steps, tol=0).fit_from(data, start)
        for b in ("native", "pomegranate")
    )
    assert ours.log_prob(data) == pytest.approx(theirs.log_prob(data), abs=1e-4)


def check_chains_agree(sequences, order):
    ours, theirs = (
        sf.model(f"{b}.markov_chain", order=order).fit(sequences) for b in ("native", "pomegranate")
    )
    assert (
        np.abs(ours.log_prob(sequences) - theirs.log_prob(sequences)) / (sequences.lengths + 1)
    ).max() < 1e-5
    assert theirs.predict_next(sequences.symbols[:1]).tolist() == pytest.approx(
        ours.predict_next(sequences.symbols[:1]).tolist(), abs=1e-6
    )
    assert len(theirs.sample(5)) == 5


@needs("pomegranate")
@pytest.mark.parametrize("order", [0, 1, 3])
def test_chains_agree_on_sequences_shorter_than_the_order(order):
    check_chains_agree(sf.Sequences.from_lists(["", "a", "abcab", "ba", "cc"]), order)


@needs("pomegranate")
def test_chains_agree_on_msnbc(shared):
    sequences = sf.read_sequences(shared / "data/events/msnbc.seq.gz")
    for order in (1, 2, 3):
        check_chains_agree(sequences, order)


@needs("pyagrum")
def test_pyagrum_leaves_no_copy_of_the_data(data, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert sf.model("pyagrum.miic").fit(data).network.edges
    assert list(tmp_path.iterdir()) == []


@needs("sklearn")
def test_any_model_is_a_scikit_learn_classifier():
    from sklearn.datasets import load_iris
    from sklearn.model_selection import GridSearchCV, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    features, classes = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), sf.Classifier("native.tree_mixture:k=2", bins=4))
    assert cross_val_score(pipeline, features, classes).mean() > 0.85
    search = GridSearchCV(
        sf.Classifier(bins="ceil"), {"model__alpha": [1e6, 1.0]}, scoring="neg_log_loss"
    )
    assert search.fit(features, classes).best_params_ == {"model__alpha": 1.0}
    words = sf.Classifier().fit(pd.DataFrame({"a": list("xxyy")}), list("ppqq"))
    assert words.predict_proba(pd.DataFrame({"a": ["x", "new"]})) == pytest.approx(
        np.array([[0.75, 0.25], [0.5, 0.5]])
    )


@needs("pyagrum", "arviz")
def test_a_librarys_network_has_a_posterior_too(data):
    fitted = sf.model("pyagrum.hill_climb").fit(data)
    interval = fitted.posterior(draws=200).query_interval("x2", {"x1": 0})
    assert interval["mean"].tolist() == pytest.approx(
        fitted.query("x2", {"x1": 0}).tolist(), abs=0.02
    )
    assert fitted.to_arviz().posterior["p_x1"].shape[2:] == fitted.network.tables[0].shape
