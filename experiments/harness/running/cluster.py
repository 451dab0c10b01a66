"""Running fits on a Dask cluster. Each Dask thread guards its fits with a worker process."""

import multiprocessing
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any
from uuid import uuid4

import distributed

from samefold.errors import InputError
from samefold.experiments.harness.entries import Entry
from samefold.experiments.harness.job import Job
from samefold.experiments.harness.outcome import Outcome, Status
from samefold.experiments.harness.running.ledger import Ledger
from samefold.experiments.harness.running.local import shipments
from samefold.experiments.harness.running.worker import Limits, Worker


def run_on_cluster(
    entries: Sequence[Entry], job: Job, ledger: Ledger, scheduler: Any, limits: Limits
) -> None:
    """Fit through a Dask client, or through the scheduler at an address."""
    packed, name = shipments(entries, ledger), f"samefold-{uuid4().hex}"
    with _connected(scheduler) as client:
        client.register_plugin(_Runner(job, limits), name=name)
        pending = {
            client.submit(_run, name, packed[entry.label], index, pure=False): (entry, index)
            for entry in entries
            for index in ledger.remaining(entry)
        }
        try:
            for future in distributed.as_completed(list(pending), loop=client.loop):
                entry, index = pending[future]
                if ledger.remaining(entry):
                    ledger.add(entry, index, _result(future))
                if not ledger.remaining(entry):
                    client.cancel([other for other, (own, _) in pending.items() if own is entry])
        finally:
            client.cancel(list(pending))
            client.unregister_worker_plugin(name)


def _connected(scheduler: Any) -> Any:
    if not isinstance(scheduler, str):
        return nullcontext(scheduler)
    try:
        return distributed.Client(scheduler, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None


def _result(future: Any) -> Outcome:
    try:
        outcome: Outcome = future.result()
    except distributed.KilledWorker:
        return Outcome.ended(Status.CRASHED, "Every Dask worker that tried it died.")
    return outcome


class _Runner(distributed.WorkerPlugin):
    """Brings the job once to each Dask worker, including those that join or restart later."""

    def __init__(self, job: Job, limits: Limits) -> None:
        self.job, self.limits = job, limits
        self.workers: dict[int, Worker] = {}

    def setup(self, worker: Any) -> None:
        # A nanny starts its worker as a daemon, which may not have children. Ours die with it.
        multiprocessing.current_process().daemon = False

    def teardown(self, worker: Any) -> None:
        for own in self.workers.values():
            own.close()


def _run(plugin: str, entry: bytes, index: int) -> Outcome:
    runner: Any = distributed.get_worker().plugins[plugin]
    own = runner.workers.setdefault(threading.get_ident(), Worker(runner.job, runner.limits))
    outcome: Outcome = own.run(entry, index)
    if outcome.record.status is Status.UNFINISHED:
        raise distributed.Reschedule
    return outcome
