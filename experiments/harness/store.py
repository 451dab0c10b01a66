"""A run on disk. docs/formats.md describes the folder."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from samefold import storage
from samefold.errors import InputError
from samefold.experiments.harness.design import Design
from samefold.experiments.harness.entries import Entry
from samefold.experiments.harness.outcome import FitRecord, Outcome
from samefold.experiments.harness.running.ledger import Outcomes
from samefold.experiments.harness.versions import library_versions
from samefold.models import registry
from samefold.splits import Fold

FORMAT, VERSION = "samefold run", 1

_MANIFEST, _FOLDS, _LOCK = "manifest.json", "folds.npz", ".lock"
_MUST_MATCH = {
    "data_hash": "other data",
    "fold_hash": "other folds",
    "seed": "another seed",
    "targets": "other targets",
    "refit": "another `refit`",
}


class RunFolder:
    """A manifest, the folds, and one file per finished fit."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    @contextmanager
    def claimed(
        self, design: Design, data_hash: str, entries: Sequence[Entry], command: str | None
    ) -> Iterator[None]:
        """Start the run or join it, holding the folder against other processes meanwhile."""
        from filelock import FileLock, Timeout

        if not (self.path / _MANIFEST).exists():
            storage.require_unused(self.path, ours=(_FOLDS, _LOCK))
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / _LOCK, timeout=0).acquire()
        except Timeout:
            raise InputError(f"Another run is writing to {self.path}.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from None
        with lock:
            self._register(design, data_hash, entries, command)
            yield

    def save(self, entry: Entry, index: int, outcome: Outcome) -> None:
        """Store one fit."""
        arrays = {} if outcome.log_prob is None else {"log_prob": outcome.log_prob}
        record = msgspec.to_builtins(outcome.record, enc_hook=storage.plain)
        storage.write_archive(self._fit_path(entry.key, index), record, arrays)

    def outcomes(self, key: str, folds: int) -> Outcomes:
        """The stored fits of one model."""
        found = {}
        for index in range(folds):
            if (path := self._fit_path(key, index)).exists():
                header, arrays = storage.read_archive(path)
                found[index] = Outcome(msgspec.convert(header, FitRecord), arrays.get("log_prob"))
        return found

    def discard(self, entry: Entry, index: int) -> None:
        """Forget a failure that is about to be tried again."""
        self._fit_path(entry.key, index).unlink()

    def manifest(self) -> dict[str, Any]:
        """The manifest, if this release can read it."""
        path = self.path / _MANIFEST
        try:
            manifest: dict[str, Any] = json.loads(path.read_bytes())
        except OSError:
            raise InputError(f"{self.path} holds no run: it has no {_MANIFEST}.") from None
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}.") from None
        storage.require_version(manifest, FORMAT, VERSION, path)
        return manifest

    def design(self) -> Design:
        """The stored sample space and folds."""
        manifest, (_, arrays) = self.manifest(), storage.read_archive(self.path / _FOLDS)
        folds = tuple(
            Fold(repeat, number, assignment)
            for repeat, assignment in enumerate(arrays["assignments"])
            for number in range(assignment.max() + 1)
        )
        return Design(
            storage.schema_from_json(manifest["schema"]),
            manifest["unit"],
            folds,
            manifest["seed"],
            arrays.get("groups"),
            tuple(manifest["targets"]),
            manifest["refit"],
            tuple(manifest["notes"]),
        )

    def _register(
        self, design: Design, data_hash: str, entries: Sequence[Entry], command: str | None
    ) -> None:
        manifest: dict[str, Any] = {
            "format": FORMAT,
            "version": VERSION,
            "data_hash": data_hash,
            "fold_hash": design.fold_hash(),
            "seed": design.seed,
            "targets": list(map(storage.plain, design.targets)),
            "refit": design.refit,
            "unit": design.unit,
            "notes": design.notes,
            "commands": [],
            "models": {},
            "schema": storage.schema_to_json(design.schema),
        }
        if (self.path / _MANIFEST).exists():
            stored = self.manifest()
            for field, difference in _MUST_MATCH.items():
                if stored[field] != manifest[field]:
                    raise InputError(f"{self.path} holds a run on {difference}. Use a new folder.")
            manifest = stored
        else:
            groups = {} if design.groups is None else {"groups": design.groups}
            arrays = {"assignments": design.assignments, **groups}
            storage.write_archive(self.path / _FOLDS, {}, arrays)
        versions, stored_labels = library_versions(), set(manifest["models"])
        for entry in entries:
            known = manifest["models"].setdefault(
                entry.label,
                {
                    "key": entry.key,
                    "settings": registry.settings_of(entry.model),
                    "versions": versions,
                },
            )
            # A later release may change a default, which the key does not show.
            now = json.loads(json.dumps(registry.settings_of(entry.model), default=str))
            changed = any(
                now.get(name, value) != value for name, value in known["settings"].items()
            )
            if known["key"] != entry.key or (changed and entry.label in stored_labels):
                raise InputError(
                    f"{self.path} holds {entry.label!r} with other settings or code. "
                    "Give this one another label, or use a new folder."
                )
        if command and command not in manifest["commands"]:
            manifest["commands"].append(command)
        storage.write_text(self.path / _MANIFEST, json.dumps(manifest, indent=1, default=str))
        for stale in self.path.glob(f".*{storage.PARTIAL_SUFFIX}"):
            stale.unlink()

    def _fit_path(self, key: str, index: int) -> Path:
        return self.path / f"fit-{Path(key).name}-{index}.npz"
