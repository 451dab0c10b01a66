"""A worker process, and the handle through which a fit there can fail without harming the run."""

import os
import signal
import sys
import threading
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.machinery import PathFinder

import cloudpickle
import psutil
from joblib.externals.loky import ProcessPoolExecutor, process_executor

from samefold.experiments.harness import task
from samefold.experiments.harness.entries import Entry
from samefold.experiments.harness.job import Job
from samefold.experiments.harness.outcome import Outcome, Status
from samefold.threads import THREADS_VARIABLE

_THREAD_VARIABLES = THREADS_VARIABLE, "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
_LEAST_PREPARE_SECONDS = 900.0

_job: Job


@dataclass(frozen=True)
class Limits:
    """What one fit may use: seconds, bytes of further memory, and threads."""

    seconds: float
    memory: int
    threads: int = 1


def shipped(entry: Entry) -> bytes:
    """An entry for another process. Code that it could not import travels with it."""
    module = sys.modules.get(type(entry.model).__module__)
    top = type(entry.model).__module__.partition(".")[0]
    if module is None or top in ("samefold", "__main__") or PathFinder.find_spec(top):
        return bytes(cloudpickle.dumps(entry))
    cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(entry))
    finally:
        cloudpickle.unregister_pickle_by_value(module)


class Worker:
    """One process that gets the job once. After a hang or a crash, the next fit starts another."""

    def __init__(self, job: Job, limits: Limits) -> None:
        self._job, self._limits = job, limits
        self._pool: ProcessPoolExecutor | None = None
        self._prepared: dict[bytes, Outcome] = {}
        self._lock, self._closed = threading.Lock(), False

    def run(self, entry: bytes, index: int) -> Outcome:
        """Fit a shipped entry to a fold, after preparing it if this process has not."""
        if (ready := self._prepared.get(entry)) is None:
            seconds = max(self._limits.seconds, _LEAST_PREPARE_SECONDS)
            if not (ready := self._call(seconds, entry, None)).is_ok:
                return ready
            self._prepared[entry] = ready
        outcome = self._call(self._limits.seconds, entry, index)
        if outcome.record.status is Status.OUT_OF_MEMORY:
            self._stop()
            return replace(outcome, record=replace(outcome.record, limit=self._limits.memory))
        return outcome.after(ready)

    def close(self) -> None:
        """Kill the process and whatever it started."""
        self._closed = True
        self._stop()

    def _call(self, seconds: float, entry: bytes, index: int | None) -> Outcome:
        with self._lock:
            if self._closed:
                return Outcome.ended(Status.UNFINISHED, "The run was stopped.")
            if self._pool is None:
                threads = dict.fromkeys(_THREAD_VARIABLES, str(self._limits.threads))
                self._pool = ProcessPoolExecutor(
                    1, initializer=_start, initargs=(self._job, os.getpid()), env=threads
                )
            future = self._pool.submit(_work, entry, index, self._limits.memory)
        try:
            return future.result(min(seconds, threading.TIMEOUT_MAX))
        except TimeoutError:
            note = f"A fit passed the time limit of {seconds:g} s; see `timeout`."
            outcome = Outcome.ended(Status.TIMEOUT, note, self._limits.seconds)
        except BrokenExecutor as error:
            cause = next((s.name for s in signal.Signals if f"{s.name}(" in str(error)), "an exit")
            outcome = Outcome.ended(Status.CRASHED, f"Its process died of {cause}.")
        self._stop()
        return outcome

    def _stop(self) -> None:
        with self._lock:
            if self._pool is not None:
                self._pool.shutdown(kill_workers=True)
            self._pool, self._prepared = None, {}


def _start(job: Job, parent: int) -> None:
    import faulthandler

    global _job
    _job = job
    faulthandler.disable()
    # loky would take a backend's imports for a leak, and restart the prepared process.
    assert hasattr(process_executor, "_MAX_MEMORY_LEAK_SIZE")
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Standard output is kept for the run's own result.
    os.dup2(2, 1)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        threading.Event().wait(0.2)
    os._exit(1)


def _work(shipment: bytes, index: int | None, memory: int) -> Outcome:
    def attempt() -> Outcome:
        entry = cloudpickle.loads(shipment)
        _limit_memory(None if index is None else memory)
        return task.prepare(entry, _job) if index is None else task.run_fold(entry, _job, index)

    return task.contained(attempt)


def _limit_memory(further: int | None) -> None:
    """Let allocations fail once they pass `further` bytes more than now. Only Linux can."""
    process = psutil.Process()
    with suppress(AttributeError, ValueError):
        hard = process.rlimit(psutil.RLIMIT_DATA)[1]
        soft = hard if further is None else process.memory_info().data + further
        process.rlimit(psutil.RLIMIT_DATA, (soft, hard))
