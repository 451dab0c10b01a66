"""Each kind of addition takes one new file and at most one line, tried on a copy of the source."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import needs

ROOT = Path(__file__).parents[1]

pytestmark = [pytest.mark.slow, needs("sklearn", "bench")]

FILES = {
    "native/learners/uniform.py": """
from dataclasses import dataclass
from samefold.native.learners.base import NativeLearner
from samefold.native.learners.fixed_graph import fit_graph

@dataclass(frozen=True, kw_only=True)
class Uniform(NativeLearner):
    def _fit(self, data, seed):
        return fit_graph(data, ((),) * len(data.schema), 1e99)
""",
    "adapters/stepmix.py": """
from dataclasses import dataclass
import numpy as np
from samefold.adapters.base import LibraryLearner
from samefold.posterior.draws import MixtureDraws
from samefold.posterior.predictive import ClassMixture

@dataclass(frozen=True, kw_only=True)
class Classes(LibraryLearner):
    extra, modules = "stepmix", ("stepmix",)

    def _fit(self, data, seed):
        from stepmix import StepMix

        model = StepMix(2, measurement="binary", random_state=seed, verbose=0, progress_bar=0)
        found = model.fit(data.codes).get_parameters()
        ones = found["measurement"]["pis"]
        profiles = np.stack([1 - ones, ones], axis=-1).reshape(1, 1, 2, -1)
        return ClassMixture(data.schema, MixtureDraws(found["weights"][None, None], profiles, {}))
""",
    "experiments/metrics/cells/confidence.py": """
def measure(predicted, truth):
    return predicted.max(axis=1)
""",
    "experiments/checks/quantities/pair.py": """
from samefold.experiments.checks.quantity import EXACT, Quantity, Reading
from samefold.native.learners.chow_liu import column_information

def library(_name, data):
    from sklearn.metrics import mutual_info_score

    return Reading(mutual_info_score(*data.columns[:2]))

QUANTITIES = [
    Quantity(
        "first pair",
        lambda sample, data: sample.mutual_information(0, 1),
        lambda data: Reading(column_information(data)[0, 1]),
        library,
        {"sklearn": EXACT},
    )
]
""",
}
LINES = [
    (
        "models/catalog.py",
        "MODELS = {",
        '"native.uniform": "samefold.native.learners.uniform:Uniform",',
    ),
    ("models/catalog.py", "MODELS = {", '"stepmix.classes": "samefold.adapters.stepmix:Classes",'),
    ("experiments/metrics/prediction.py", "CELL_METRICS = ", '"confidence", '),
]


def test_a_learner_an_adapter_a_metric_and_a_cross_check(tmp_path):
    package = shutil.copytree(ROOT / "core", tmp_path / "samefold")
    for folder in ("native", "adapters", "experiments"):
        shutil.copytree(ROOT / folder, package / folder)
    for name, text in FILES.items():
        (package / name).write_text(text)
    for name, opening, line in LINES:
        (package / name).write_text(
            (package / name).read_text().replace(opening, opening + line, 1)
        )
    (tmp_path / "t.csv").write_text("a,b,c\n" + "0,0,0\n1,1,1\n0,0,1\n1,1,1\n1,0,0\n" * 20)

    def run(arguments):
        command = [sys.executable, "-m", "samefold", *arguments.split("|"), "--json"]
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))

    best, last = run("compare|t.csv|-m|native.uniform|-m|stepmix.classes|--target|c")["models"]
    assert (best["model"], best["status"]) == ("stepmix.classes", "ok")
    assert last["confidence"] == pytest.approx(0.5)
    lines = run("check|t.csv|--quantity|first pair")["lines"]
    assert [line["verdict"] for line in lines] == ["agrees"]
