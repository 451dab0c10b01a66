"""Comparing models on identical folds, and reopening a stored comparison."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, overload

from samefold.data.dataset import Data, MissingCells
from samefold.data.sequences import Sequences
from samefold.errors import InputError
from samefold.experiments.harness.collection import Comparisons
from samefold.experiments.harness.design import Design
from samefold.experiments.harness.entries import Entry, Models, default_models, make_entries
from samefold.experiments.harness.execution import run_job
from samefold.experiments.harness.job import Job, Targets, make_job
from samefold.experiments.harness.result import Comparison
from samefold.experiments.harness.running.plan import (
    DEFAULT_SET_SECONDS,
    NAMED_MODEL_SECONDS,
    Resources,
)
from samefold.experiments.harness.store import RunFolder
from samefold.splits import Split


@overload
def compare(data: Mapping[str, Any], models: Models = None, **options: Any) -> Comparisons: ...
@overload
def compare(
    data: Data | Sequences | Split, models: Models = None, **options: Any
) -> Comparison: ...
def compare(  # type: ignore[misc]
    data: Data | Sequences | Split | Mapping[str, Any],
    models: Models = None,
    *,
    valid: Data | Sequences | None = None,
    test: Data | Sequences | None = None,
    folds: int | None = None,
    repeats: int = 1,
    stratify: Any = None,
    groups: Any = None,
    seed: int = 0,
    target: Targets = None,
    refit: bool = False,
    missing: MissingCells | None = None,
    stack: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    memory_limit: float | None = None,
    scheduler: Any = None,
    out: str | Path | None = None,
    progress: bool | None = None,
    command: str | None = None,
) -> Comparison | Comparisons:
    """Score models on the same held-out rows, in nats per row.

    Args:
        data: A DataFrame, Dataset, Sequences or Split, or a mapping from names to several.
        models: Names or models, or a mapping from labels to them. By default, a set from every
            backend.
        valid: Validation rows of a given split, for models that choose settings.
        test: The held-out rows of a given split.
        folds: The number of folds when there is no `test`; 5 by default.
        repeats: How many times to shuffle and fold.
        stratify: A column, or a label per row, whose shares each fold keeps.
        groups: A column, or a label per row; rows with one label stay in one fold.
        seed: Seeds the folds and every fit.
        target: A column, several, or "all": also measure how well they are predicted.
        refit: Give every model the training and validation rows together.
        missing: "state" models blank cells as the state "?"; "marginalize" sums them out.
        stack: Add the stacked ensemble of all the models as one more row.
        workers: How many worker processes to use; 0 fits everything in this process.
        timeout: Seconds per fit: 120 for the default set of models, else 3,600.
        memory_limit: Gigabytes that one fit may allocate; by default, its share of what is free.
        scheduler: A Dask client or scheduler address on which to run the fits.
        out: A folder that stores each fit, so that the run resumes, and the report.
        progress: Whether to show a progress bar; by default, only in a terminal or notebook.
        command: The command line that the report gives for reproducing the run.
    """
    options = {name: value for name, value in locals().items() if name not in ("data", "models")}
    if isinstance(data, Mapping):
        return _compare_each(data, models, options)
    if isinstance(data, Split):
        data, valid, test = data
    job = make_job(
        data,
        valid=valid,
        test=test,
        folds=folds,
        repeats=repeats,
        stratify=stratify,
        groups=groups,
        seed=seed,
        target=target,
        refit=refit,
        missing=missing,
    )
    resources = Resources(
        workers=workers,
        timeout=timeout,
        memory_limit=memory_limit,
        scheduler=scheduler,
        default_timeout=DEFAULT_SET_SECONDS if models is None else NAMED_MODEL_SECONDS,
    )
    entries, design = _entries(job, models, stack), Design.of(job)
    if out is None:
        outcomes = run_job(job, entries, resources, progress)
    else:
        store = RunFolder(out)
        with store.claimed(design, job.data.fingerprint(), entries, command):
            outcomes = run_job(job, entries, resources, progress, store)
            load(out).write(out)
    return Comparison(design, outcomes, (command,) if command else ())


def load(folder: str | Path) -> Comparison:
    """The run stored in a folder, with every model that was ever added to it."""
    store = RunFolder(folder)
    manifest, design = store.manifest(), store.design()
    models = manifest["models"]
    outcomes = {
        label: store.outcomes(own["key"], len(design.folds)) for label, own in models.items()
    }
    versions = {name: v for own in models.values() for name, v in own["versions"].items()}
    return Comparison(design, outcomes, tuple(manifest["commands"]), versions)


def _compare_each(data: Mapping[str, Any], models: Any, options: dict[str, Any]) -> Comparisons:
    if not data:
        raise InputError("There are no datasets to compare on.")
    results = {}
    for name, one in data.items():
        out = options["out"] and Path(options["out"], re.sub(r"[^\w-]+", "_", str(name)))
        results[name] = compare(one, models, **{**options, "out": out})
    return Comparisons(results)


def _entries(job: Job, models: Models, stack: bool) -> list[Entry]:
    target = job.targets[0] if len(job.targets) == 1 else None
    if models is None:
        models = default_models(job.data, target is not None)
    entries = make_entries(models, target)
    if stack:
        from samefold.native.ensembles.stack import Stack

        members = Stack(tuple(entry.model for entry in entries), skip_unsupported=True)
        entries.append(Entry("stack", members))
    return entries
