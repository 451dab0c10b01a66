"""Comparing models on identical folds, and reopening a stored comparison.

The path of one fit, with each function's module in this package:

    compare
        job.make_folding              encodes the rows and divides them into folds
        job.make_job                  gives each fit its seed
        entries.make_entries          turns names and models into labelled entries
        run_job                       reuses any stored fits, and keeps a ledger of the rest
            running.plan.run_all      decides where each model runs
                running.local.run_here          in this process, or
                running.local.run_in_workers    through `worker.Worker.run`, or
                running.cluster.run_on_cluster  through the same on each Dask worker

All three call `task.run_fold`, which cuts out the fold's rows and hands them to
`samefold.models.learner.fit_with`. That calls the model's `fit`, such as `Learner.fit`, or its
`fit_validated` if there are validation rows and it uses them. `run_fold` then scores the held-out
rows and returns an `Outcome`. A `Comparison` holds the outcomes, and `leaderboard` ranks them.
"""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar, overload

import numpy as np

import samefold as sf
from samefold.data.dataset import Data, MissingCells
from samefold.data.frames import ArrowStream, LazyFrame
from samefold.data.sequences import Sequences
from samefold.data.splits import Split
from samefold.errors import InputError
from samefold.experiments.harness.entries import (
    Entry,
    Models,
    default_entries,
    make_entries,
    numbered,
)
from samefold.experiments.harness.folding import Folds, Rows
from samefold.experiments.harness.job import (
    Design,
    Job,
    Targets,
    make_folding,
    make_job,
    split_parts,
)
from samefold.experiments.harness.labels import PerRow
from samefold.experiments.harness.leaderboard import finished_line
from samefold.experiments.harness.outcome import Outcome, Outcomes, Status, merged_versions
from samefold.experiments.harness.result import Comparison, Comparisons
from samefold.experiments.harness.running.local import Ledger
from samefold.experiments.harness.running.plan import Resources, run_all
from samefold.experiments.harness.store import RunFolder, have_same_scores, telling_fold
from samefold.experiments.report.progress import progress_bar
from samefold.protocol import Identity
from samefold.settings import checked_seed

_logger = logging.getLogger(__name__)


class _PandasFrame(Protocol):
    def itertuples(self) -> object:
        """Tells a DataFrame from a mapping, even to a checker that has no stubs for pandas."""


# Without those stubs, mypy takes a DataFrame for Any, which fits both overloads of `compare`. It
# then gives up on the result, unless `data` has the same type in both. Type variables see to that,
# since each is solved as Any, and so the first overload is chosen.
_One = TypeVar("_One", bound=_PandasFrame | ArrowStream | LazyFrame | np.ndarray | Rows | Split)
_Several = TypeVar("_Several", bound=Mapping[str, Data | Sequences | Split])


@overload
def compare(
    data: _One,
    models: Models = None,
    *,
    valid: Data | Sequences | None = None,
    test: Data | Sequences | None = None,
    folds: Folds = None,
    repeats: int = 1,
    stratify: PerRow = None,
    groups: PerRow = None,
    time: PerRow | bool = None,
    counts: PerRow = None,
    weights: PerRow = None,
    seed: int = 0,
    seeds: int | None = None,
    target: Targets = None,
    refit: bool = False,
    missing: MissingCells | None = None,
    stack: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    memory_limit: float | None = None,
    scheduler: object = None,
    out: str | Path | None = None,
    progress: bool | None = None,
    command: str | None = None,
) -> Comparison: ...
@overload
def compare(
    data: _Several,
    models: Models = None,
    *,
    valid: Data | Sequences | None = None,
    test: Data | Sequences | None = None,
    folds: Folds = None,
    repeats: int = 1,
    stratify: PerRow = None,
    groups: PerRow = None,
    time: PerRow | bool = None,
    counts: PerRow = None,
    weights: PerRow = None,
    seed: int = 0,
    seeds: int | None = None,
    target: Targets = None,
    refit: bool = False,
    missing: MissingCells | None = None,
    stack: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    memory_limit: float | None = None,
    scheduler: object = None,
    out: str | Path | None = None,
    progress: bool | None = None,
    command: str | None = None,
) -> Comparisons: ...
def compare(
    data: object,
    models: Models = None,
    *,
    valid: Data | Sequences | None = None,
    test: Data | Sequences | None = None,
    folds: Folds = None,
    repeats: int = 1,
    stratify: PerRow = None,
    groups: PerRow = None,
    time: PerRow | bool = None,
    counts: PerRow = None,
    weights: PerRow = None,
    seed: int = 0,
    seeds: int | None = None,
    target: Targets = None,
    refit: bool = False,
    missing: MissingCells | None = None,
    stack: bool = False,
    workers: int | None = None,
    timeout: float | None = None,
    memory_limit: float | None = None,
    scheduler: object = None,
    out: str | Path | None = None,
    progress: bool | None = None,
    command: str | None = None,
) -> Comparison | Comparisons:
    """Score models on the same held-out rows, in nats per row.

    Args:
        data: A pandas, polars, Arrow or NumPy table, a Dataset, Sequences or a Split; or a
            mapping from names to several.
        models: Names, "label=name" or models, or a mapping from labels to them. By default, a
            set from every backend.
        valid: Validation rows of a given split, for models that choose settings.
        test: The held-out rows of a given split.
        folds: When there is no `test`: their number, 5 by default; a column or a label per row
            that names each row's fold; or a scikit-learn splitter.
        repeats: How many times to shuffle and fold.
        stratify: A column, or a label per row, whose shares each fold keeps.
        groups: A column, or a label per row; rows with one label stay in one fold.
        time: A column, a value per row, or True for the rows' own order. Each fold then predicts
            a stretch of time from the rows before it.
        counts: A column, or a number per row, of the identical observations that each stands for.
        weights: A column, or a number per row, of sampling weights.
        seed: Seeds the folds and every fit.
        seeds: On a single split, how many times each random learner is fitted; 5 by default.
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
        progress: Whether to show each model as it finishes. By default it does in a terminal,
            and elsewhere once the run has taken five seconds.
        command: The command line that the report gives for reproducing the run.

    Returns:
        A `Comparison`, whose `table` is the leaderboard. For a mapping of datasets, `Comparisons`,
        which gives each one's `Comparison` by name and the models' mean ranks.

    Example:
        >>> import samefold as sf
        >>> frame = sf.random_network(6).sample(1000)
        >>> result = sf.compare(frame, ["native.independent", sf.native.ChowLiu()], progress=False)
        >>> result.table["tie"].to_dict()  # Best first; False means clearly behind.
        {'native.chow_liu': True, 'native.independent': False}

    References:
        Nadeau and Bengio (2003), "Inference for the Generalization Error", on why the error of a
        difference must cover the training rows. docs/verdicts.md gives the rule for ties.
    """
    resources = Resources(
        workers=workers,
        timeout=timeout,
        memory_limit=memory_limit,
        scheduler=scheduler,
        is_default_set=models is None,
    )
    seed = checked_seed(seed)
    per_row = {"groups": groups, "time": time, "stratify": stratify, "folds": folds}

    def compare_on(rows: object, folder: str | Path | None) -> Comparison:
        store = None if folder is None else RunFolder(folder)
        seed_count = store.seeds() if store and seeds is None else seeds
        parts = split_parts(rows, valid, test, refit)
        # A stored run may have taken rows in the same bins for copies, and must keep its folds.
        for by_bins in (False, True):
            folding = make_folding(parts, per_row, counts, weights, missing, repeats, seed, by_bins)
            job = make_job(folding, seed, seed_count, target, refit)
            design = Design.of(job, folding, seed)
            if not (store and design.schema.real_names and store.has_other_folds(design)):
                break
        entries = _entries(job, models, stack, store)
        if isinstance(job.data, Sequences) and any(entry.foreign_models for entry in entries):
            job = replace(job, scores_given_length=True)
        return _run(job, design, entries, resources, store, progress, command)

    if not isinstance(data, Mapping):
        return compare_on(data, out)
    if not data:
        raise InputError("There are no datasets to compare on.")
    folders = {name: out and Path(out, re.sub(r"[^\w-]+", "_", str(name))) for name in data}
    return Comparisons({name: compare_on(rows, folders[name]) for name, rows in data.items()})


def load(folder: str | Path) -> Comparison:
    """Reopen a stored comparison without fitting anything.

    Args:
        folder: A folder that was given to `compare` as `out`.

    Returns:
        The comparison of every model that was ever added to that folder.

    Example:
        >>> import samefold as sf
        >>> frame = sf.random_network(6).sample(1000)
        >>> for name in ("native.independent", "native.chow_liu"):
        ...     _ = sf.compare(frame, name, out="run", progress=False)
        >>> sf.load("run").table.index.tolist()
        ['native.chow_liu', 'native.independent']
    """
    store = RunFolder(folder)
    manifest, design = store.manifest(), store.design()
    models = manifest.models
    outcomes = {
        label: store.outcomes(model.key, len(design.folds)) for label, model in models.items()
    }
    return Comparison(
        design,
        outcomes,
        {label: Identity(model.name, model.settings) for label, model in models.items()},
        tuple(manifest.commands),
        _versions(outcomes, {label: model.versions for label, model in models.items()}),
    )


def run_job(
    job: Job,
    entries: Sequence[Entry],
    resources: Resources,
    progress: bool | None,
    store: RunFolder | None = None,
    describe: Callable[[str, Outcomes], str] | None = None,
) -> dict[str, Outcomes]:
    """Run every fit that is not already stored, and return each model's outcomes by label.

    Args:
        job: The rows and folds.
        entries: The models.
        resources: Where they run.
        progress: Whether to show progress.
        store: Keeps each fit, and supplies those that need not be run again.
        describe: Gives the line to show when a model has finished.
    """
    # Stored fits of models that may have changed. They stand if one refitted fold agrees.
    in_doubt: dict[str, Outcomes] = {}

    def record(entry: Entry, index: int, outcome: Outcome) -> None:
        if store and (stored := in_doubt.pop(entry.label, None)):
            if outcome.is_ok or outcome.record.status is Status.INVALID:
                ledger.outcomes[entry.label] |= _verified(store, entry, stored, index, outcome)
        elif store:
            store.save(entry, index, outcome)
        if describe and not ledger.remaining(entry) and entry.label not in announced:
            announced.add(entry.label)
            shown.note(describe(entry.label, ledger.outcomes[entry.label]))
        show_progress()

    def show_progress() -> None:
        left = {entry.label: len(ledger.remaining(entry)) for entry in entries}
        shown.advance(total - sum(left.values()), next((name for name in left if left[name]), ""))

    ledger, announced = Ledger(entries, job, record), set[str]()
    total = sum(map(ledger.needed, entries))
    if store:
        for entry in entries:
            stored = _resumed(store, entry, job, resources)
            if not stored or (resources.scheduler is None and not store.may_differ(entry, stored)):
                ledger.outcomes[entry.label] = stored
            elif scored := {index: fit for index, fit in stored.items() if fit.is_ok}:
                in_doubt[entry.label] = scored
                ledger.probes[entry.label] = telling_fold(scored)
        if reused := sum(map(len, ledger.outcomes.values())):
            _logger.info("Reusing %d of %d fits from %s.", reused, total, store.path)
    with progress_bar(total, progress) as shown:
        show_progress()
        run_all(entries, job, ledger, resources)
    return ledger.outcomes


def _run(
    job: Job,
    design: Design,
    entries: list[Entry],
    resources: Resources,
    store: RunFolder | None,
    progress: bool | None,
    command: str | None,
) -> Comparison:
    describe = partial(finished_line, design)
    if store is None:
        outcomes = run_job(job, entries, resources, progress, None, describe)
    else:
        with store.claimed(design, job.data, entries, command):
            outcomes = run_job(job, entries, resources, progress, store, describe)
            (whole := load(store.path)).write(store.path)
        if others := len(whole.outcomes) - len(outcomes):
            _logger.info("The report also ranks %d stored earlier. %s", others, whole.verdict)
    models = {entry.label: entry.identity for entry in entries}
    return Comparison(
        design, outcomes, models, (command,) if command else (), _versions(outcomes, {})
    )


def _entries(job: Job, models: Models, stack: bool, store: RunFolder | None) -> list[Entry]:
    target = job.targets[0] if len(job.targets) == 1 else None
    entries = default_entries(job, target) if models is None else make_entries(models, target)
    if stack and isinstance(job.data, Sequences):
        raise InputError("`stack` combines models of tables, and this data is sequences.")
    if stack:
        members = tuple(entry.model for entry in entries if not entry.excuse)
        ensemble = sf.Stack(members, skip_unsupported=True)
        # A stored stack of other members keeps its row.
        taken = {label: model.key for label, model in (store.models() if store else {}).items()}
        taken |= {entry.label: "" for entry in entries}
        rows = (Entry(label, ensemble) for label in numbered("stack"))
        entries.append(next(row for row in rows if taken.get(row.label, row.key) == row.key))
    return entries


def _versions(
    outcomes: Mapping[str, Outcomes], stored: Mapping[str, Mapping[str, str]]
) -> dict[str, str]:
    """The library versions of the machines that ran the fits, so far as they are recorded."""
    return merged_versions(
        outcome.record.versions or stored.get(label, {})
        for label, by_fold in outcomes.items()
        for outcome in by_fold.values()
    )


def _resumed(store: RunFolder, entry: Entry, job: Job, resources: Resources) -> Outcomes:
    """A model's stored fits. A failure is tried again, unless it met a limit that still holds."""
    kept, stored = {}, store.outcomes(entry.key, len(job.folds), discard_damaged=True)
    for index, outcome in stored.items():
        met_limit = outcome.record.status in (Status.TIMEOUT, Status.OUT_OF_MEMORY)
        still_holds = met_limit and not resources.allows_more_than(outcome)
        if outcome.is_ok or (still_holds and not store.may_differ(entry, stored)):
            kept[index] = outcome
        else:
            store.discard(entry, index)
    return kept


def _verified(
    store: RunFolder, entry: Entry, stored: Outcomes, index: int, fresh: Outcome
) -> Outcomes:
    """The stored fits that stand, now that one has been fitted again."""
    if fresh.is_ok and have_same_scores(stored[index], fresh):
        if fresh.forecast_errors is not None:
            # Fits that were stored without these errors are run again.
            stored = {at: fit for at, fit in stored.items() if fit.forecast_errors is not None}
        _logger.info(
            "Reusing %d fits of %s, since one that was fitted again gave the same scores.",
            len(stored.keys() - {index}),
            entry.label,
        )
    else:
        store.set_aside(entry.label)
        stored = {}
    store.save(entry, index, fresh)
    store.confirm(entry)
    return stored | {index: fresh}
