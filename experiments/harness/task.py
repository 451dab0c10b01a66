"""One fit on one fold. The same function runs here, in workers and on a cluster."""

import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.schema import Floats
from samefold.data.sequences import Sequences
from samefold.distributions.bridging import Bridged
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.gaussian_network import FittedGaussianNetwork
from samefold.distributions.tables import TableDistribution, as_distribution
from samefold.errors import MissingBackendError, SamefoldError, UnsupportedError, listing
from samefold.experiments.harness.densities import (
    Density,
    reads_numbers,
    require_finite,
    within_bin_scores,
)
from samefold.experiments.harness.entries import Entry, is_built_in
from samefold.experiments.harness.folding import Rows
from samefold.experiments.harness.job import Job
from samefold.experiments.harness.mass import (
    BY_DESIGN,
    Mass,
    batch_fault,
    conditional_mass,
    density_mass,
    marginal_fault,
    score_fault,
    total_mass,
)
from samefold.experiments.harness.outcome import FitRecord, Outcome, Status
from samefold.experiments.harness.targets import TargetScorer
from samefold.models.learner import NEEDS_EVERY_CELL, fit_with
from samefold.networks.graph import edges_of
from samefold.protocol import (
    Conditional,
    Convergence,
    CountsParameters,
    Diagnoses,
    DiagnosesScores,
    HasDraws,
    Normalised,
    Prepares,
    Remarks,
    conditional_columns,
    optional_network,
    selection_of,
    traits_of,
    warnings_of,
)

_GIVEN_LENGTH = (
    "It is conditional on length, so its scores include a shared distribution of lengths, learned "
    "from the training sequences."
)
_SUMS_BY_LENGTH = " A model with no end symbol must sum to one at each length, short ones too."
_READS_NUMBERS = "It reads the numbers of real columns, so it is scored as a density."
_HAS_SPIKES = (
    "It has spikes on recorded values, so it is scored by its mean density over the interval that "
    "each number was rounded from."
)


def prepare(entry: Entry, job: Job) -> Outcome:
    """Do a model's imports and compilation. The record holds their time."""

    def attempt() -> Outcome:
        start = perf_counter()
        if isinstance(entry.model, Prepares):
            entry.model.prepare(job.data.schema)
        if entry.is_native and isinstance(job.data, Dataset) and not job.data.is_complete:
            from samefold.native.networks import prepare_inference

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
    (train, valid, test), seed = job.parts(index), job.seeds[index]
    start = perf_counter()
    fitted = _fit(entry, job, train, valid, seed)
    seconds = perf_counter() - start

    scored = conditional_columns(fitted, test.schema) if isinstance(test, Dataset) else ()
    if scored and not set(job.targets) <= set(scored):
        raise UnsupportedError(
            f"It scores {listing(scored)}, and `target` is {listing(job.targets)}."
        )
    density, notes = _as_density(entry, fitted, job, train, test), []
    is_declared = traits_of(entry.model).takes_real_columns
    if density and not is_declared:
        notes.append(_READS_NUMBERS)

    scores = _held_out_scores(entry, fitted, test)
    if fault := score_fault(scores, len(test), is_density=density is not None):
        return Outcome.ended(Status.INVALID, fault)
    record = replace(
        _describe(fitted, test),
        fit_seconds=seconds,
        is_deterministic=entry.is_deterministic,
        scored_columns=tuple(map(test.schema.position, scored)),
    )
    if not (index or _is_trusted(entry, fitted)):
        log_prob = partial(_held_out_scores, entry, fitted)
        fault = batch_fault(log_prob, test, scores)
        if fault := fault or (
            None if scored or density else marginal_fault(log_prob, test, scores)
        ):
            return Outcome.ended(Status.INVALID, fault)
    if not index and entry.foreign_models:
        _require_use_of_weights(entry, (train, valid, test), seed, scores)
    within_bins = None
    if density and isinstance(test, Dataset):
        within_bins = within_bin_scores(density.train, test, density.names)
        if entry.has_outside_density and density.has_spikes(scores):
            density.is_averaged = True
            scores = density.log_prob(test)
            notes.append(_HAS_SPIKES)
        if not (scores < np.inf).all():
            return Outcome.ended(Status.INVALID, "log_prob is infinite for some rows.")
    of_targets = scores if scored else None
    if job.scores_given_length and isinstance(train, Sequences) and isinstance(test, Sequences):
        from samefold.experiments.harness import lengths

        if entry.foreign_models and lengths.is_conditional_on_length(fitted, train):
            fitted = lengths.WithLengths(fitted, lengths.Lengths.of(train))
            scores = fitted.log_prob(test)
            record = replace(record, note=_GIVEN_LENGTH, is_given_length=True)
        of_targets = lengths.given_length(fitted, test, scores)
    if not index:
        mass = _mass(entry, fitted, (train, test), scores, density)
        if mass.fault:
            hint = _SUMS_BY_LENGTH if isinstance(train, Sequences) else ""
            return Outcome.ended(Status.INVALID, " ".join([*notes, mass.fault + hint]))
        record = replace(record, mass=mass.known_by, mass_doubt=mass.doubt)
        if isinstance(train, Dataset) and train.schema.real_names and not scored:
            from samefold.experiments.harness.marginals import marginals_of

            record = replace(record, marginals=marginals_of(fitted, train, density))
    record = replace(record, note=" ".join([record.note, *notes]).strip())
    outcome = Outcome(record, scores, of_targets, within_bins, within_bins if scored else None)
    if not (job.targets and isinstance(train, Dataset) and isinstance(test, Dataset)):
        return outcome
    # Totals add up across folds only if all folds' weights are on one scale.
    frequencies = job.data.frequencies
    frequencies = None if frequencies is None else frequencies[job.folds[index].test]
    needs_numbers = is_declared or density is not None
    scorer = TargetScorer(fitted, (train, test), job.targets, density, reads_numbers=needs_numbers)
    return scorer.added_to(outcome, frequencies)


def _fit(entry: Entry, job: Job, train: Rows, valid: Rows | None, seed: int) -> Any:
    try:
        return fit_with(entry.model, train, valid, seed)
    except MissingBackendError:
        raise
    except Exception:
        # Whatever a density says when it meets an infinite number, that is the cause.
        if traits_of(entry.model).takes_real_columns and isinstance(job.data, Dataset):
            require_finite(job.data, job.data.schema.names)
        raise


def _as_density(entry: Entry, fitted: Any, job: Job, train: Rows, test: Rows) -> Density | None:
    """The fit as a density, if it scores a real column by one, whether or not its model says so."""
    data = job.data
    if not (isinstance(data, Dataset) and isinstance(train, Dataset) and isinstance(test, Dataset)):
        return None
    scored = conditional_columns(fitted, test.schema) or test.schema.names
    if not (names := [name for name in scored if name in test.schema.real_names]):
        return None
    if not traits_of(entry.model).takes_real_columns:
        if not entry.foreign_models:
            return None
        complete = np.flatnonzero((test.columns >= 0).all(axis=0))
        rows = test.take(complete) if len(complete) else test
        log_prob = partial(_held_out_scores, entry, fitted)
        if np.shape(log_prob(rows)) != (len(rows),):
            return None
        if not reads_numbers(log_prob, train, rows, names):
            return None
        if not (test.is_complete or _sums_cells_out(entry, fitted)):
            raise UnsupportedError(NEEDS_EVERY_CELL)
    require_finite(data, names)
    return Density(fitted, train, test, names)


def _is_trusted(entry: Entry, fitted: Any) -> bool:
    """Whether a fit sums to one by construction: ours does, and an adapter's may say so."""
    says_so = is_built_in(fitted) and isinstance(fitted, Normalised) and fitted.is_normalised
    return says_so or not entry.foreign_models


def _mass(
    entry: Entry, fitted: Any, parts: tuple[Any, Any], scores: Floats, density: Density | None
) -> Mass:
    train, test = parts
    scored = conditional_columns(fitted, test.schema)
    is_trusted = _is_trusted(entry, fitted)
    reads_values = traits_of(entry.model).takes_real_columns
    if is_trusted and (scored or (reads_values and not isinstance(fitted, TableDistribution))):
        return Mass(BY_DESIGN)
    if scored:
        return conditional_mass(fitted, test, scored, density)
    if density:
        return density_mass(density)
    return total_mass(fitted, train, test, scores, built_in=is_trusted)


def _held_out_scores(entry: Entry, fitted: Any, test: Rows) -> Floats:
    return np.asarray(_scorer(entry, fitted, test).log_prob(test), dtype=np.float64)


def _require_use_of_weights(
    entry: Entry, parts: tuple[Rows, Rows | None, Rows], seed: int, scores: Floats
) -> None:
    """A user's model that does not say that it takes weights is tried without them."""
    train, valid, test = parts
    declared = (traits_of(model).takes_weights for model in entry.foreign_models)
    if not train.is_weighted or all(declared):
        return

    def scores_the_same(train: Rows, valid: Rows | None) -> bool:
        again = _held_out_scores(entry, fit_with(entry.model, train, valid, seed), test)
        return np.array_equal(again, scores)

    plain_valid = None if valid is None else valid.with_attributes(weights=None)
    if scores_the_same(train.with_attributes(weights=None), plain_valid):
        raise UnsupportedError(
            "It fits the same with and without the weights. To take them, count each row by "
            "`data.frequencies`."
        )
    if not scores_the_same(train, valid):
        raise UnsupportedError(
            "Its fits differ under one seed, so a refit cannot show whether it uses the weights. "
            "If it does, set `takes_weights = True`."
        )


def _sums_cells_out(entry: Entry, fitted: Any) -> bool:
    able = (traits_of(model).fits_unobserved_cells for model in entry.foreign_models)
    return isinstance(fitted, DensityDistribution) or all(able)


def _scorer(entry: Entry, fitted: Any, test: Rows) -> Any:
    """Unobserved cells are summed out for a user's model that does not say it can."""
    if isinstance(test, Dataset) and not (test.is_complete or _sums_cells_out(entry, fitted)):
        if isinstance(fitted, Conditional) or traits_of(entry.model).takes_real_columns:
            raise UnsupportedError(NEEDS_EVERY_CELL)
        return as_distribution(fitted, test.schema)
    return fitted


def _describe(fitted: Any, test: Rows) -> FitRecord:
    learned = fitted.binned if isinstance(fitted, Bridged) else fitted
    network = learned if isinstance(learned, FittedGaussianNetwork) else optional_network(learned)
    convergence = {}
    found: object = None
    if isinstance(fitted, DiagnosesScores):
        # A leaderboard reports the held-out score, so that is what must have converged.
        found = of_score = fitted.score_diagnostics(test)
        warnings, convergence = tuple(of_score.warnings), {"mc_error": of_score.mc_error}
    else:
        warnings = warnings_of(fitted)
        found = fitted.diagnostics if isinstance(fitted, Diagnoses) else None
        if found is None and isinstance(fitted, HasDraws) and not is_built_in(fitted):
            from samefold.posterior.diagnostics import diagnostics_of

            found = diagnostics = diagnostics_of(fitted.to_arviz())
            warnings += tuple(diagnostics.warnings)
    if isinstance(found, Convergence):
        convergence |= {"r_hat": found.r_hat, "ess": found.ess, "divergences": found.divergences}
    return FitRecord(
        Status.OK,
        note=" ".join(fitted.remarks) if isinstance(fitted, Remarks) else "",
        parameters=int(fitted.n_parameters) if isinstance(fitted, CountsParameters) else None,
        warnings=warnings,
        edges=None if network is None else tuple(edges_of(network.parents)),
        selection=selection_of(fitted),
        diagnostics=convergence,
    )
