import subprocess
import sys
from functools import partial

import pytest
from helpers import needs

import samefold as sf
from samefold import backends
from samefold.experiments.checks.quantity import probes, sample_of
from samefold.experiments.checks.referee import structure
from samefold.models import registry
from samefold.models.catalog import MODELS
from samefold.native.search import base

LIGHTER = {
    "native.auto": {"effort": 0.1},
    "native.neural_network": {"orders": 2, "epochs": 5},
    "native.logistic_network": {"orders": 2, "epochs": 5, "k": 2},
    "pymc.mixture": {"draws": 30, "tune": 30, "chains": 2, "scouts": 0},
}
QUICK_LIBRARIES = ["pgmpy", "pomegranate", "pyagrum", "sklearn"]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name,
            marks=[
                needs(registry.backend_of(name)),
                *[pytest.mark.slow] * (not name.startswith("native")),
            ],
        )
        for name in MODELS
    ],
)
def test_every_registered_model_conforms(name):
    result = sf.check_model(sf.model(name, **LIGHTER.get(name, {})))
    assert result.failures == []
    assert (result.table["verdict"] == "passes").sum() == 12


def test_a_right_model_passes(run):
    result = run("check", "-m", "planted:Tree", "--against", "native.chow_liu")
    assert result.exit_code == 0
    assert "agrees" in result.stdout


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("Bits", "in bits"),
        ("DropsColumn", "'x4' is dropped"),
        ("Unnormalised", "unnormalised"),
        ("Transposed", "axes may be transposed"),
        ("MixesPerCell", "each cell mixed apart"),
        ("MinimumTree", "minimum spanning tree"),
        ("Unsmoothed", "smoothing is missing or ignored"),
        ("IgnoresSeed", "seed is ignored"),
    ],
)
def test_planted_faults_are_caught(run, fault, cause):
    result = run("check", "-m", f"planted:{fault}", "--against", "native.chow_liu")
    assert result.exit_code == 1
    assert cause in result.stdout
    with pytest.raises(AssertionError, match=cause):
        sf.assert_conforms(f"planted:{fault}", against="native.chow_liu")


@pytest.mark.slow
@needs(*QUICK_LIBRARIES)
def test_known_deviations_are_found_and_reproduced(tmp_path):
    result = sf.check(libraries=QUICK_LIBRARIES)
    found = {(own.library, own.quantity): own for own in result.disagreements}
    assert not result.failed
    assert found.keys() >= {
        ("pgmpy", "K2"),
        ("pgmpy", "BDeu"),
        ("pgmpy", "Chow-Liu weight and nodes"),
        ("pomegranate", "Chow-Liu likelihood"),
        ("pomegranate", "fitted tables"),
        ("pyagrum", "BDeu"),
        ("pyagrum", "AIC"),
    }
    assert max(own.data.columns.size for own in found.values()) <= 24
    script = result.write(tmp_path).with_name(found["pyagrum", "AIC"].file_name)
    assert "the library deviates" in subprocess.check_output([sys.executable, script], text=True)


@needs("pyagrum")
def test_a_mended_library_agrees_unaided(monkeypatch):
    def mended(data, score, ess):
        return partial(structure.family_score, sample_of(data), score, ess)

    monkeypatch.setattr(probes("pyagrum"), "family_scorer", mended)
    assert set(sf.check(libraries=["pyagrum"], quantities=["AIC"]).table["verdict"]) == {"agrees"}


def test_a_native_fault_is_caught_even_with_no_library(run, monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    assert set(sf.check(quantities=["BIC"]).table["verdict"]) == {"skipped"}
    real = base.criterion
    monkeypatch.setattr(
        base, "criterion", lambda *arguments: real(*arguments)._replace(penalty=1.0)
    )
    result = run("check", "--quantity", "BIC")
    assert result.exit_code == 1
    assert "native is wrong" in result.stdout
