import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import samefold as sf
from samefold import storage
from samefold.catalog import MODELS
from samefold.models.registry import is_available

STORED = Path(__file__).parents[1] / "stored"
SPECS = [
    "hill_climb:alpha=0.1|1",
    "tan",
    "full_joint",
    "tree_mixture",
    "bayesian_mixture:draws=20,tune=20",
    "neural_network:orders=2,l1=1,decay=1,epochs=2,k=2",
]


@pytest.mark.parametrize("spec", SPECS)
def test_models_reopen_the_same(data, tmp_path, spec):
    frame = data.to_frame().assign(size=np.linspace(0, 1, len(data)), flag=data.columns[0] > 0)
    fitted = sf.model(f"native.{spec}").fit(frame)
    sf.save_model(fitted, tmp_path / "m")
    again = sf.load_model(tmp_path / "m")
    assert np.array_equal(again.log_prob(frame), fitted.log_prob(frame))
    assert again.sample(20).equals(fitted.sample(20))
    assert (type(again), again.selection) == (type(fitted), fitted.selection)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith("pymc")])
def test_every_registered_model_prints_and_reopens(tmp_path, name):
    if not is_available(name):
        pytest.skip("its library is not installed")
    frame = sf.random_network(4, states=2).sample(100)
    if "gaussian" in name:
        frame = sf.random_network(4, states=2, real=4).sample(100).assign(x5=frame["x1"])
        frame = frame.drop(columns="x5") if name == "pgmpy.gaussian_network" else frame
    fitted = sf.model(name).fit(frame)
    sf.save_model(fitted, tmp_path / "m")
    again = sf.load_model(tmp_path / "m")
    # pomegranate's ln(2 pi) has 11 decimals.
    assert again.log_prob(frame) == pytest.approx(fitted.log_prob(frame), abs=1e-10)
    assert type(fitted).__repr__ is sf.Distribution.__repr__
    assert "x1" in repr(fitted)


@pytest.mark.parametrize("path", sorted(STORED.glob("model-*")), ids=lambda path: path.name)
def test_stored_models_open_whole(path):
    expected = json.loads((STORED / "expected.json").read_text())
    rows = expected["sequences"] if "chain" in path.name else pd.DataFrame(expected["rows"])
    assert sf.load_model(path).log_prob(rows) == pytest.approx(expected[path.name], abs=1e-5)


@pytest.mark.parametrize("path", sorted(STORED.glob("density-*")), ids=lambda path: path.name)
def test_stored_densities_open_whole(path):
    expected = json.loads((STORED / "densities.json").read_text())
    fitted = sf.load_model(path)
    assert fitted.log_prob(pd.DataFrame(expected["rows"])) == pytest.approx(expected[path.name])


def test_a_stored_run_opens_whole():
    result = sf.load(STORED / "run-v1")
    expected = json.loads((STORED / "expected.json").read_text())["run-v1"]
    assert result.table["log_likelihood"].dropna().to_dict() == pytest.approx(expected)
    assert result.table["status"].tolist().count("declined") == 1
    assert result.table["accuracy"].notna().sum() == len(expected)
    assert len(result.validation_curve("native.markov_chain:order=0|1"))


def test_a_stored_run_with_counts_and_weights_opens_whole():
    result = sf.load(STORED / "run-v2")
    for column, values in json.loads((STORED / "expected.json").read_text())["run-v2"].items():
        assert result.table[column].to_dict() == pytest.approx(values)
    assert result.rows.index.tolist() == [f"p{row}" for row in range(60)]
    assert set(result.table["mass"]) == {"enumerated"}


def test_a_stored_run_with_densities_and_a_regression_opens_whole():
    result = sf.load(STORED / "run-v2-densities")
    expected = json.loads((STORED / "expected.json").read_text())["run-v2-densities"]
    for name, table in {"table": result.ranked, "conditional": result.conditional}.items():
        assert table["log_likelihood"].to_dict() == pytest.approx(expected[name])


@pytest.mark.parametrize(
    "names",
    [
        pd.MultiIndex.from_product([["a"], range(5)]),
        pd.date_range("2020-01-01", periods=5),
    ],
)
def test_a_reopened_model_takes_its_own_training_frame(data, tmp_path, names):
    frame = data.to_frame().set_axis(names, axis=1)
    fitted = sf.model("native.chow_liu").fit(frame)
    sf.save_model(fitted, tmp_path / "m")
    again = sf.load_model(tmp_path / "m")
    assert np.array_equal(again.log_prob(frame), fitted.log_prob(frame))
    assert np.allclose(again.predict_proba(frame, names[1]), fitted.predict_proba(frame, names[1]))


def test_any_damaged_byte_gives_a_clear_error_or_the_same_model(data, tmp_path):
    sf.save_model(fitted := sf.model("native.chow_liu").fit(data), tmp_path / "m")
    content, refused = (tmp_path / "m").read_bytes(), 0
    for place in range(0, len(content), 3):
        (tmp_path / "bad").write_bytes(content[:place] + b"\x63" + content[place + 1 :])
        try:
            assert np.array_equal(
                sf.load_model(tmp_path / "bad").log_prob(data), fitted.log_prob(data)
            )
        except sf.InputError:
            refused += 1
    assert refused > len(content) / 6


def test_other_files_are_refused(tmp_path):
    storage.write_archive(tmp_path / "new", {"format": "samefold model", "version": 99}, {})
    (tmp_path / "cut").write_bytes((tmp_path / "new").read_bytes()[:40])
    np.savez(tmp_path / "pickled.npz", header=np.array([{}], dtype=object))
    for name, message in (
        ("new", "Upgrade"),
        ("cut", "damaged"),
        ("pickled.npz", "damaged"),
        ("no", "no file"),
    ):
        with pytest.raises(sf.InputError, match=message):
            sf.load_model(tmp_path / name)
