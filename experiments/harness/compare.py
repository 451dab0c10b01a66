"""Comparing models on identical folds, and reopening a stored comparison."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, overload

from samefold.data.dataset import Data, MissingCells
from samefold.data.sequences import Sequences
from samefold.errors import InputError
from samefold.experiments.harness.collection import Comparisons
from samefold.experiments.harness.design import Design
from samefold.experiments.harness.entries import (
    Entry,
    Models,
    default_models,
    make_entries,
    numbered,
)
from samefold.experiments.harness.execution import run_job
from samefold.experiments.harness.job import Job, Targets, make_job
from samefold.experiments.harness.result import Comparison
from samefold.experiments.harness.running.plan import Resources
from samefold.experiments.harness.store import RunFolder
from samefold.experiments.harness.twins import Description
from samefold.experiments.harness.versions import merged_versions
from samefold.models.registry import settings_of
from samefold.splits import Split

_logger = logging.getLogger(__name__)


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
        models: Names, "label=name" or models, or a mapping from labels to them. By default, a
            set from every backend.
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
        timeout: Seconds per fit in a worker: 120 for the default set of models, else 3,600.
            Native models run in this process, with no limit, unless this is given.
        memory_limit: Gigabytes that one fit may allocate; by default, its share of what is free.
        scheduler: A Dask client or scheduler address on which to run the fits.
        out: A folder that stores each fit, so that the run resumes, and the report.
        progress: Whether to show a progress bar; by default, only in a terminal or notebook.
        command: The command line that the report gives for reproducing the run.
    """
    resources = Resources(
        workers=workers,
        timeout=timeout,
        memory_limit=memory_limit,
        scheduler=scheduler,
        is_default_set=models is None,
    )

    def on(rows: Any, folder: str | Path | None) -> Comparison:
        job = make_job(
            rows,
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
        store = None if folder is None else RunFolder(folder)
        return _run(job, _entries(job, models, stack, store), resources, store, progress, command)

    if not isinstance(data, Mapping):
        return on(data, out)
    if not data:
        raise InputError("There are no datasets to compare on.")
    folders = {name: out and Path(out, re.sub(r"[^\w-]+", "_", str(name))) for name in data}
    return Comparisons({name: on(rows, folders[name]) for name, rows in data.items()})


def load(folder: str | Path) -> Comparison:
    """The run stored in a folder, with every model that was ever added to it."""
    store = RunFolder(folder)
    manifest, design = store.manifest(), store.design()
    models = manifest.models
    return Comparison(
        design,
        {label: store.outcomes(own.key, len(design.folds)) for label, own in models.items()},
        {label: own.description for label, own in models.items()},
        tuple(manifest.commands),
        merged_versions(own.versions for own in models.values()),
    )


def _run(
    job: Job,
    entries: list[Entry],
    resources: Resources,
    store: RunFolder | None,
    progress: bool | None,
    command: str | None,
) -> Comparison:
    design = Design.of(job)
    if store is None:
        outcomes = run_job(job, entries, resources, progress)
    else:
        with store.claimed(design, job.data.fingerprint(), entries, command):
            outcomes = run_job(job, entries, resources, progress, store)
            (whole := load(store.path)).write(store.path)
        if others := len(whole.outcomes) - len(outcomes):
            _logger.info("The report also ranks %d stored earlier. %s", others, whole.verdict)
    models = {own.label: Description(own.name, settings_of(own.model)) for own in entries}
    return Comparison(design, outcomes, models, (command,) if command else ())


def _entries(job: Job, models: Models, stack: bool, store: RunFolder | None) -> list[Entry]:
    target = job.targets[0] if len(job.targets) == 1 else None
    if models is None:
        models = default_models(job.data, target is not None)
    entries = make_entries(models, target)
    if stack:
        from samefold.native.ensembles.stack import Stack

        ensemble = Stack(tuple(entry.model for entry in entries), skip_unsupported=True)
        # A stored stack of other members keeps its row.
        taken = {label: own.key for label, own in (store.models() if store else {}).items()}
        taken |= {entry.label: "" for entry in entries}
        rows = (Entry(label, ensemble) for label in numbered("stack"))
        entries.append(next(own for own in rows if taken.get(own.label, own.key) == own.key))
    return entries
