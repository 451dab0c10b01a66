"""Running every model on every fold of a job, with a progress bar and, on request, a store."""

import logging
from collections.abc import Sequence

from samefold.experiments.harness.entries import Entry
from samefold.experiments.harness.job import Job
from samefold.experiments.harness.outcome import Outcome, Status
from samefold.experiments.harness.running.ledger import Ledger, Outcomes
from samefold.experiments.harness.running.plan import Resources, run_all
from samefold.experiments.harness.store import RunFolder
from samefold.experiments.report.progress import progress_bar


def run_job(
    job: Job,
    entries: Sequence[Entry],
    resources: Resources,
    progress: bool | None,
    store: RunFolder | None = None,
) -> dict[str, Outcomes]:
    """Each model's outcomes by label. Fits that the store holds are not run again."""
    stored = {e.label: _resumed(store, e, job, resources) for e in entries} if store else {}
    total = len(entries) * len(job.folds)
    if store and (reused := sum(map(len, stored.values()))):
        logging.getLogger(__name__).info(
            "Reusing %d of %d fits from %s.", reused, total, store.path
        )

    def record(entry: Entry, index: int, outcome: Outcome) -> None:
        if store:
            store.save(entry, index, outcome)
        show_progress()

    def show_progress() -> None:
        left = {entry.label: len(ledger.remaining(entry)) for entry in entries}
        advance(total - sum(left.values()), next((label for label in left if left[label]), ""))

    ledger = Ledger(entries, len(job.folds), stored, record)
    with progress_bar(total, progress) as advance:
        show_progress()
        run_all(entries, job, ledger, resources)
    return ledger.outcomes


def _resumed(store: RunFolder, entry: Entry, job: Job, resources: Resources) -> Outcomes:
    """A model's stored fits. A failure is tried again, unless it met a limit that still holds."""
    kept = {}
    for index, outcome in store.outcomes(entry.key, len(job.folds)).items():
        met_limit = outcome.record.status in (Status.TIMEOUT, Status.OUT_OF_MEMORY)
        if outcome.is_ok or (met_limit and not resources.allows_more_than(outcome)):
            kept[index] = outcome
        else:
            store.discard(entry, index)
    return kept
