import errno
import json
import os
import sys
import time

import numpy as np
import planted
import pytest
from processes import is_gone, start, wait_until

import samefold as sf
from samefold.experiments.harness.entries import Entry

pytestmark = pytest.mark.slow

MODELS = ["native.latent_class:k=3", "native.hill_climb", "planted:Slow"]


def test_a_stored_run_resumes_grows_and_refuses_other_data(data, tmp_path):
    log, out = tmp_path / "log", tmp_path / "run"
    slow = planted.Slow(seconds=0, log=str(log))
    first = sf.compare(data, {"slow": slow}, out=out, workers=0)
    second = sf.compare(data, {"slow": slow, "tree": "native.chow_liu"}, out=out, workers=0)
    assert len(log.read_text().split()) == 5
    assert sf.load(out).table.equals(second.table)
    assert second.rows["slow"].equals(first.rows["slow"])
    manifest = json.loads((out / "manifest.json").read_text())
    assert manifest["models"]["tree"]["settings"] == {"alpha": 1.0}
    before = {path: path.read_bytes() for path in out.iterdir()}
    for rows, models, options, message in [
        (data.take(np.arange(299)), MODELS, {}, "other data"),
        (data, MODELS, {"folds": 4}, "other folds"),
        (data, {"slow": planted.Slow(alpha=2)}, {}, "other settings"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            sf.compare(rows, models, out=out, **options)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    with pytest.raises(sf.InputError, match="holds other files"):
        sf.compare(data, MODELS, out=tmp_path)


def test_a_full_disk_leaves_earlier_results_readable(data, tmp_path, monkeypatch):
    expected, real, calls = sf.compare(data, MODELS[:1], out=tmp_path).rows, os.fsync, []

    def fills_up(descriptor):
        calls.append(real(descriptor))
        if len(calls) > 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fills_up)
    with pytest.raises(sf.InputError, match="No space left"):
        sf.compare(data, MODELS[:2], out=tmp_path)
    assert sf.load(tmp_path).table["status"].tolist() == ["ok", "unfinished"]
    assert sf.load(tmp_path).rows[expected.columns].equals(expected)


def test_ten_kills_then_a_resume_give_the_uninterrupted_numbers(csv, tmp_path):
    out, rng, scratch = tmp_path / "run", np.random.default_rng(0), tmp_path / "scratch"
    scratch.mkdir()
    arguments = [
        csv,
        "--folds",
        30,
        "--repeats",
        2,
        "--out",
        out,
        "--json",
        *(f"-m{name}" for name in MODELS),
    ]
    for _ in range(10):
        stored, process = len(list(out.glob("fit-*"))), start(*arguments, TMPDIR=str(scratch))
        wait_until(lambda: len(list(out.glob("fit-*"))) > stored or is_gone(process))  # noqa: B023
        time.sleep(rng.uniform(0, 0.1))
        children = process.children(recursive=True)
        process.kill()
        process.communicate()
        wait_until(lambda: all(map(is_gone, children)))  # noqa: B023
    assert "unfinished" in sf.load(out).table["status"].tolist()
    assert len(json.loads(start(*arguments).communicate()[0])["models"]) == 3
    assert sf.load(out).rows.equals(
        sf.compare(sf.read(csv), MODELS, folds=30, repeats=2, workers=0).rows
    )
    assert [path for path in scratch.rglob("*") if path.is_file()] == []


MINE = """
import samefold as sf
from helper import SMOOTHING

class Mine:
    wrapped_models = [sf.model("native.independent")]

    def __init__(self, scale=1):
        self.scale, self.rule = scale, lambda: SMOOTHING * scale

    def fit(self, data, *, seed=0):
        return sf.model("native.independent", alpha=self.rule()).fit(data)
"""


@pytest.mark.parametrize("edited", ["mine.py", "helper.py"])
@pytest.mark.parametrize("spec", ["mine:Mine", "mine:Mine:scale=1|2"])
def test_edited_code_is_never_given_stored_scores(run, csv, tmp_path, monkeypatch, spec, edited):
    for name in ("mine", "helper"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "helper.py").write_text("SMOOTHING = 1.0")
    command = "compare", csv, "--workers", 0, "--out", "run", "-m"
    assert run(*command, spec).exit_code == 0
    assert "Reusing 5 of 5 fits" in run(*command, spec).stderr
    (tmp_path / edited).write_text((tmp_path / edited).read_text().replace("1", "5"))
    assert "other settings or code" in run(*command, spec).stderr
    assert "also ranks 1 stored" in run(*command, f"v2={spec}").stderr


def test_an_edit_in_a_notebook_is_noticed():
    def cell(value):
        names = {"__name__": "notebook"}
        exec(f"def alpha(): return {value}\nclass M:\n def fit(self, d): return alpha()", names)
        return Entry("m", names["M"]()).key

    assert cell(1) == cell(1) != cell(2)


def test_a_stored_run_with_a_stack_can_grow(data, tmp_path):
    tuned = sf.tuned("native.tan", {"alpha": [1, 2]}, method="grid")
    for models in (MODELS[:1], MODELS[:1], [MODELS[0], tuned]):
        sf.compare(data, models, stack=True, target="x1", out=tmp_path)
    table = sf.load(tmp_path).table
    assert {"stack", "stack (2)"} == {label for label in table.index if "stack" in label}
    assert set(table["status"]) == {"ok"}


def test_fits_under_two_versions_are_reported_under_both(data, tmp_path, monkeypatch):
    sf.compare(data, MODELS[:1], out=tmp_path)
    next(tmp_path.glob("fit-*")).unlink()
    monkeypatch.setattr("platform.python_version", lambda: "9.9")
    sf.compare(data, MODELS[:1], out=tmp_path)
    assert sf.load(tmp_path).versions["python"].endswith(" and 9.9")
