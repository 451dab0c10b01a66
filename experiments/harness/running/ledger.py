"""The outcomes of a run so far, and so the fits that remain."""

import threading
from collections.abc import Callable, Sequence

from samefold.experiments.harness.entries import Entry
from samefold.experiments.harness.outcome import Outcome

Outcomes = dict[int, Outcome]
"""One model's outcomes by fold."""


class Ledger:
    """Collects outcomes from any thread. A model that misses one fold gets no further ones."""

    def __init__(
        self,
        entries: Sequence[Entry],
        folds: int,
        stored: dict[str, Outcomes],
        on_outcome: Callable[[Entry, int, Outcome], None],
    ) -> None:
        self.outcomes = {entry.label: dict(stored.get(entry.label, {})) for entry in entries}
        self._folds, self._on_outcome = folds, on_outcome
        self.lock = threading.RLock()

    def remaining(self, entry: Entry) -> list[int]:
        """The folds that a model still needs."""
        with self.lock:
            done = self.outcomes[entry.label]
            if not all(outcome.is_ok for outcome in done.values()):
                return []
            return [index for index in range(self._folds) if index not in done]

    def add(self, entry: Entry, index: int, outcome: Outcome) -> None:
        """Record a finished fit."""
        with self.lock:
            self.outcomes[entry.label][index] = outcome
            self._on_outcome(entry, index, outcome)
