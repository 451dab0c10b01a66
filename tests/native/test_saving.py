import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import samefold as sf
from samefold import storage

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


@pytest.mark.parametrize("path", sorted(STORED.glob("model-*")), ids=lambda path: path.name)
def test_stored_models_open_whole(path):
    expected = json.loads((STORED / "expected.json").read_text())
    rows = expected["sequences"] if "chain" in path.name else pd.DataFrame(expected["rows"])
    assert sf.load_model(path).log_prob(rows) == pytest.approx(expected[path.name], abs=1e-5)


def test_a_stored_run_opens_whole():
    result = sf.load(STORED / "run-v1")
    expected = json.loads((STORED / "expected.json").read_text())["run-v1"]
    assert result.table["log_likelihood"].dropna().to_dict() == pytest.approx(expected)
    assert result.table["status"].tolist().count("declined") == 1
    assert result.table["accuracy"].notna().sum() == len(expected)
    assert len(result.validation_curve("native.markov_chain:order=0|1"))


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
