import io
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers import needs
from rich.console import Console

import samefold as sf
from samefold.catalog import LIBRARY_TWINS
from samefold.experiments.harness import task
from samefold.experiments.harness.entries import default_entries
from samefold.experiments.harness.folding import fold_rows
from samefold.experiments.harness.job import make_job
from samefold.experiments.report.document import show
from samefold.models import registry
from samefold.native.mixtures import base


def entries(rows, columns, states):
    codes = np.random.default_rng(0).integers(states, size=(rows, columns))
    job = make_job(fold_rows(sf.Dataset.from_frame(pd.DataFrame(codes).astype("category"))))
    return {entry.label: entry for entry in default_entries(job, None)}


def test_every_library_model_meets_its_twin_and_labels_show_k():
    chosen = entries(900, 8, 3)
    assert not any(entry.excuse for entry in chosen.values())
    for label, entry in chosen.items():
        name, colon, settings = label.partition(":")
        twin = LIBRARY_TWINS.get(name, f"native.{name.partition('.')[2]}")
        assert twin + colon + settings in chosen
        assert getattr(entry.model, "k", None) is None or "k=" in label
        assert entry.model == registry.model(label)


@pytest.mark.parametrize(
    ("shape", "left_out"),
    [
        ((200_000, 30, 2), {"pgmpy.hill_climb", "pymc.mixture:k=3"}),
        ((2000, 2000, 2), {"pgmpy.hill_climb", "pgmpy.chow_liu", "pyagrum.hill_climb"}),
        ((20_000, 12, 300), {"pymc.mixture:k=3"}),
    ],
)
def test_a_model_past_its_budget_gives_its_reason(shape, left_out):
    chosen = entries(*shape)
    excused = {label for label, entry in chosen.items() if "Name it with -m" in entry.excuse}
    assert left_out <= excused
    assert not any("latent_class" in label or "tree_mixture" in label for label in excused)


@pytest.mark.parametrize("name", ["native.latent_class", "native.tree_mixture"])
def test_a_search_of_a_large_table_keeps_to_its_budget_of_steps(monkeypatch, name):
    components, real = [], base.MixtureSteps.__call__

    def counted(self, shares):
        components.extend([shares.shape[1]] * (len(shares) > 1000))
        return real(self, shares)

    monkeypatch.setattr(base.MixtureSteps, "__call__", counted)
    monkeypatch.setattr(base, "_MOST_ROWS_TRIAL_SEARCH", 500)
    monkeypatch.setattr(base, "_SAMPLED_ROWS", 400)
    monkeypatch.setattr(type(sf.model(name)), "step_budget", 128)
    sf.model(name).fit(sf.random_network(20).sample(10_000))
    steps_on_all_rows = Counter(components)
    assert len(steps_on_all_rows) > 1
    start_and_refit = 10 + 3
    assert all(steps <= 128 // k + start_and_refit for k, steps in steps_on_all_rows.items())


def test_cheap_models_run_first_and_rows_show_as_they_finish(run, csv, monkeypatch):
    real = task.fit_with
    monkeypatch.setattr(
        task, "fit_with", lambda m, *rest: print("fitting", type(m).__name__) or real(m, *rest)
    )
    lines = run(
        "compare", csv, "-m", "native.latent_class", "-m", "native.independent"
    ).stderr.splitlines()
    finished = next(n for n, line in enumerate(lines) if line.startswith("native.independent: -"))
    assert finished < lines.index("fitting LatentClass")


def test_progress_in_a_notebook_needs_no_widgets(data, monkeypatch, capsys):
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        sf.compare(data, "native.independent", progress=True)
    assert "native.independent: -" in capsys.readouterr().err


@pytest.mark.slow
@needs("pgmpy", "pomegranate", "pyagrum", "pymc", "sklearn")
def test_the_default_run_on_titanic_can_be_trusted_and_fits_a_terminal(shared):
    result = sf.compare(sf.read(shared / "data/tables/titanic_train.csv"), target="Survived")
    assert set(result.table["status"]) == {"ok"}
    assert set(result.table["note"].drop("native.gaussian_network")) == {""}
    assert "imputation" in result.table.loc["native.gaussian_network", "note"]
    assert "predicts 'Survived' best" in result.verdict
    show(
        result.summary(),
        Console(file=(screen := io.StringIO()), force_terminal=True, width=80, color_system=None),
    )
    rules = [line for line in screen.getvalue().splitlines() if line.startswith("─")]
    assert len(rules) == 2
    assert max(map(len, rules)) <= 80


def test_real_columns_bring_densities():
    def labels(frame, target):
        job = make_job(fold_rows(sf.Dataset.from_frame(frame)))
        return {entry.label for entry in default_entries(job, target) if not entry.excuse}

    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
    mixed, discrete = frame.assign(c=frame["c"] > 0), frame > 0
    densities = labels(mixed, None) - labels(discrete, None)
    assert densities == {
        "native.gaussian_network",
        "native.gaussian_mixture",
        "native.chow_liu:bins=3|5|8|12|20",
    }
    twins = {
        "native.gaussian_mixture:k=3",
        "sklearn.gaussian_mixture:k=3",
        "pgmpy.gaussian_network",
    }
    assert labels(frame, None) - labels(mixed, None) == twins
    assert not twins & labels(frame.assign(a=frame["a"].mask(mixed["c"])), None)
    assert "native.gaussian_naive_bayes" in labels(mixed, "c") - labels(mixed, "a")
