import subprocess
import sys
from functools import partial

import pytest
from helpers import needs

import samefold as sf
from samefold import backends
from samefold.distributions import normals
from samefold.experiments.checks import referee
from samefold.experiments.checks.quantity import probes, sample_of
from samefold.native.search import neighbours

QUICK_LIBRARIES = ["pgmpy", "pomegranate", "pyagrum", "sklearn"]


@pytest.mark.slow
@needs(*QUICK_LIBRARIES)
def test_known_deviations_are_found_and_reproduced(tmp_path, capsys):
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
        ("sklearn", "fitted log deviations"),
        ("sklearn", "Gaussian classifier posteriors"),
        ("pomegranate", "Gaussian EM steps, full"),
        ("pomegranate", "sampled log deviations"),
        ("pgmpy", "linear Gaussian parameters"),
        ("pgmpy", "Gaussian network marginals"),
        ("pgmpy", "conditional Gaussian BIC"),
    }
    assert all(own.data.columns.size <= (40 if own.is_of_numbers else 24) for own in found.values())
    steps = result.table.query("library == 'sklearn' and quantity.str.contains('EM steps')")
    assert steps["verdict"].tolist() == ["agrees"] * 9
    exec(found["pomegranate", "Gaussian EM steps, full"].script, {})
    assert "pomegranate gives" in capsys.readouterr().out
    script = result.write(tmp_path).with_name(found["pyagrum", "AIC"].file_name)
    assert "the library deviates" in subprocess.check_output([sys.executable, script], text=True)


@needs("pyagrum")
def test_a_mended_library_agrees_unaided(monkeypatch):
    def mended(data, score, ess):
        return partial(referee.family_score, sample_of(data), score, ess)

    monkeypatch.setattr(probes("pyagrum"), "family_scorer", mended)
    assert set(sf.check(libraries=["pyagrum"], quantities=["AIC"]).table["verdict"]) == {"agrees"}


def test_a_native_fault_is_caught_even_with_no_library(run, monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    assert set(sf.check(quantities=["BIC"]).table["verdict"]) == {"skipped"}
    real = neighbours.criterion_of
    monkeypatch.setattr(
        neighbours, "criterion_of", lambda *arguments: real(*arguments)._replace(penalty=1.0)
    )
    result = run("check", "--quantity", "BIC")
    assert result.exit_code == 1
    assert "native is wrong" in result.stdout


def test_a_native_gaussian_fault_is_caught(monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    quantities = ["Gaussian log density", "Gaussian network marginals", "BGe"]
    assert not sf.check(quantities=quantities).failed
    monkeypatch.setattr(normals, "LOG_TWO_PI", 1.83787)
    table = sf.check(quantities=quantities, shrink=False).table
    assert set(table.query("verdict == 'native is wrong'")["quantity"]) == set(quantities[:2])


def test_real_columns_on_which_native_code_keeps_a_floor_are_skipped():
    frame = sf.random_network(2, real=2).sample(100)
    frame = frame.assign(x3=frame["x1"] + frame["x2"].mask(frame.index < 5))
    result = sf.check(frame, quantities=["Gaussian BIC"])
    assert result.table["verdict"].tolist() == ["skipped"]
    assert "nearly collinear" in repr(result)
    assert "95 of 100 rows" in result.notes[0]
