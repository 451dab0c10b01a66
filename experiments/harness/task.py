"""One fit on one fold. The same function runs here, in workers and on a cluster."""

import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from samefold.data.dataset import Dataset
from samefold.distributions.foreign import as_distribution
from samefold.errors import MissingBackendError, SamefoldError, UnsupportedError
from samefold.experiments.harness.entries import Entry
from samefold.experiments.harness.guard import mass_fault, score_fault
from samefold.experiments.harness.job import Job, Rows
from samefold.experiments.harness.outcome import FitRecord, Outcome, Status
from samefold.experiments.metrics.prediction import prediction_totals
from samefold.networks.network import edges_of
from samefold.protocol import CountsParameters, Prepares, Warns, optional_network
from samefold.selection.choose import fit_with
from samefold.selection.record import Selection


def prepare(entry: Entry, job: Job) -> Outcome:
    """Do a model's imports and compilation. The record holds their time."""

    def attempt() -> Outcome:
        start = perf_counter()
        if isinstance(entry.model, Prepares):
            entry.model.prepare(job.data.schema)
        if entry.is_native and isinstance(job.data, Dataset) and not job.data.is_complete:
            from samefold.native.learners.base import prepare_inference

            prepare_inference()
        return Outcome(FitRecord(Status.OK, prepare_seconds=perf_counter() - start))

    return contained(attempt)


def run_fold(entry: Entry, job: Job, index: int) -> Outcome:
    """Fit a model to a fold's training rows, and measure it on the held-out ones."""
    return contained(lambda: _measure(entry, job, index))


def contained(attempt: Callable[[], Outcome]) -> Outcome:
    """Whatever a model raises becomes the reason in its own row."""
    try:
        return attempt()
    except MissingBackendError as error:
        return Outcome.ended(Status.NOT_INSTALLED, str(error))
    except UnsupportedError as error:
        return Outcome.ended(Status.DECLINED, str(error))
    except SamefoldError as error:
        return Outcome.ended(Status.FAILED, str(error))
    except MemoryError:
        return Outcome.ended(Status.OUT_OF_MEMORY, "It ran out of memory; see `memory_limit`.")
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}, line {frame.lineno}"
        return Outcome.ended(Status.FAILED, f"{type(error).__name__}: {str(error)[:400]} ({place})")


def _measure(entry: Entry, job: Job, index: int) -> Outcome:
    train, valid, test = job.parts(index)
    start = perf_counter()
    fitted = fit_with(entry.model, train, valid, job.seed)
    seconds = perf_counter() - start

    scores = np.asarray(_scorer(entry, fitted, test).log_prob(test), dtype=np.float64)
    fault = score_fault(scores, len(test))
    if not (fault or index):
        fault = mass_fault(fitted, train, test, scores, built_in=not entry.foreign_models)
    if fault:
        return Outcome.ended(Status.INVALID, fault)
    record = replace(_describe(fitted), fit_seconds=seconds)
    if job.targets and isinstance(test, Dataset):
        record = _with_metrics(record, fitted, test, job)
    return Outcome(record, scores)


def _scorer(entry: Entry, fitted: Any, test: Rows) -> Any:
    """Unobserved cells are summed out for a stranger's model that does not say it can."""
    able = (getattr(model, "fits_unobserved_cells", False) for model in entry.foreign_models)
    if isinstance(test, Dataset) and not (test.is_complete or all(able)):
        return as_distribution(fitted, test.schema)
    return fitted


def _describe(fitted: Any) -> FitRecord:
    network, selection = optional_network(fitted), getattr(fitted, "selection", None)
    convergence, found = None, getattr(fitted, "diagnostics", None)
    if found is not None and hasattr(found, "r_hat"):
        convergence = {"r_hat": found.r_hat, "ess": found.ess, "divergences": found.divergences}
    return FitRecord(
        Status.OK,
        parameters=int(fitted.n_parameters) if isinstance(fitted, CountsParameters) else None,
        warnings=tuple(map(str, fitted.warnings)) if isinstance(fitted, Warns) else (),
        edges=None if network is None else tuple(edges_of(network.parents)),
        selection=selection if isinstance(selection, Selection) else None,
        diagnostics=convergence or {},
    )


def _with_metrics(record: FitRecord, fitted: Any, test: Dataset, job: Job) -> FitRecord:
    """A metric that a model cannot give is left blank, with the reason."""
    from samefold.experiments.metrics import divergence

    distribution, missed = as_distribution(fitted, test.schema), "predictions"
    try:
        record = replace(record, predictions=prediction_totals(distribution, test, job.targets))
        missed = "KL"
        counts = divergence.state_pair_counts(test)
        tables = divergence.conditional_tables(distribution, job.targets)
        totals = divergence.divergence_totals(test.schema, counts, tables, job.targets)
        return replace(record, divergence=totals)
    except SamefoldError as error:
        return replace(record, warnings=(*record.warnings, f"No {missed}: {error.args[0]}"))
