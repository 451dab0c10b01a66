"""A run on disk. docs/formats.md describes the folder."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from samefold import storage
from samefold.errors import InputError
from samefold.experiments.harness.design import Design
from samefold.experiments.harness.entries import Entry
from samefold.experiments.harness.manifest import FORMAT, VERSION, Manifest, StoredModel
from samefold.experiments.harness.outcome import FitRecord, Outcome
from samefold.experiments.harness.running.ledger import Outcomes
from samefold.experiments.harness.versions import library_versions
from samefold.splits import Fold

_MANIFEST, _FOLDS, _LOCK = "manifest.json", "folds.npz", ".lock"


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

    def manifest(self) -> Manifest:
        """The manifest, if this release can read it."""
        path = self.path / _MANIFEST
        try:
            header = json.loads(path.read_bytes())
            storage.require_version(header, FORMAT, VERSION, path)
            return msgspec.convert(header, Manifest)
        except OSError:
            raise InputError(f"{self.path} holds no run: it has no {_MANIFEST}.") from None
        except (json.JSONDecodeError, UnicodeError, msgspec.ValidationError) as error:
            raise InputError(f"{path} is damaged: {error}.") from None

    def models(self) -> dict[str, StoredModel]:
        """The stored models by label; none before the run has begun."""
        return self.manifest().models if (self.path / _MANIFEST).exists() else {}

    def design(self) -> Design:
        """The stored sample space and folds."""
        manifest, (_, arrays) = self.manifest(), storage.read_archive(self.path / _FOLDS)
        folds = tuple(
            Fold(repeat, number, assignment)
            for repeat, assignment in enumerate(arrays["assignments"])
            for number in range(assignment.max() + 1)
        )
        return Design(
            storage.schema_from_json(manifest.schema),
            manifest.unit,
            folds,
            manifest.seed,
            arrays.get("groups"),
            manifest.targets,
            manifest.refit,
            manifest.notes,
        )

    def _register(
        self, design: Design, data_hash: str, entries: Sequence[Entry], command: str | None
    ) -> None:
        manifest = wanted = Manifest(
            data_hash=data_hash,
            fold_hash=design.fold_hash(),
            seed=design.seed,
            targets=tuple(map(storage.plain, design.targets)),
            refit=design.refit,
            unit=design.unit,
            notes=design.notes,
            schema=storage.schema_to_json(design.schema),
        )
        if (self.path / _MANIFEST).exists():
            (manifest := self.manifest()).require_same_run(wanted, self.path)
        else:
            groups = {} if design.groups is None else {"groups": design.groups}
            arrays = {"assignments": design.assignments, **groups}
            storage.write_archive(self.path / _FOLDS, {}, arrays)
        versions, folds = library_versions(), range(len(design.folds))
        for entry in entries:
            is_finished = all(self._fit_path(entry.key, index).exists() for index in folds)
            model = StoredModel.of(entry, versions)
            manifest.add(entry.label, model, self.path, is_finished=is_finished)
        if command and command not in manifest.commands:
            manifest.commands.append(command)
        storage.write_text(
            self.path / _MANIFEST, json.dumps(msgspec.to_builtins(manifest), indent=1)
        )
        for stale in self.path.glob(f".*{storage.PARTIAL_SUFFIX}"):
            stale.unlink()

    def _fit_path(self, key: str, index: int) -> Path:
        return self.path / f"fit-{Path(key).name}-{index}.npz"
