"""A run on disk, and which of its fits may be used again. docs/formats.md describes the folder.

No hash can see all that a model reads. So where a model may have changed, one stored fold is
fitted again, and the others are used only if it gives the same scores.
"""

import hashlib
import io
import json
import logging
import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from pickle import PicklingError
from typing import Any

import msgspec
import numpy as np
import pandas as pd

import samefold
from samefold import storage
from samefold.catalog import MODELS
from samefold.data.dataset import Dataset
from samefold.data.splits import folds_of
from samefold.errors import InputError
from samefold.experiments.harness.entries import Entry
from samefold.experiments.harness.folding import Rows, Scheme
from samefold.experiments.harness.job import Design
from samefold.experiments.harness.outcome import (
    FitRecord,
    Outcome,
    Outcomes,
    library_versions,
    merged_versions,
)
from samefold.models import registry
from samefold.protocol import module_of

FORMAT, VERSION = "samefold run", 2
_MUST_MATCH = {
    "data_hash": "other data",
    "fold_hash": "other folds, groups or `seeds`",
    "seed": "another seed",
    "targets": "other targets",
    "refit": "another `refit`",
}

_MANIFEST, _FOLDS, _LOCK = "manifest.json", "folds.npz", ".lock"
_ROW_ARRAYS = "source", "groups", "counts", "weights"
_SCORES = "log_prob", "target_log_prob", "within_bins", "target_within_bins", "forecast_errors"

_logger = logging.getLogger(__name__)

# A rule of thumb: room for another order of summation, and none for another model.
_SAME_NATS = 1e-9


class StoredModel(msgspec.Struct):
    """A model of the run.

    Attributes:
        key: Names its files.
        name: Its registered name, or its class's.
        settings: All of a built-in model's, or another's label.
        versions: The library versions of its fits.
        implementation: The stamp of the code that last gave or confirmed its scores.
        attributes: The stamp of a user's model's attributes.
    """

    key: str
    settings: dict[str, Any]
    versions: dict[str, str]
    implementation: str = ""
    attributes: str = ""
    name: str = ""

    def __post_init__(self) -> None:
        """Bring in a model that was stored without its name."""
        if not self.name:
            self.name = self.key.rpartition("-")[0].replace("-", ".", 1)
            if self.name in MODELS and "label" in self.settings:
                self.settings = {registry.CHOICES: self.settings["label"].partition(":")[2]}

    @classmethod
    def of(cls, entry: Entry) -> "StoredModel":
        """An entry, with its settings as they will be read back."""
        settings = msgspec.json.encode(entry.identity.settings, enc_hook=str)
        return cls(
            key=entry.key,
            name=entry.identity.name,
            settings=msgspec.json.decode(settings),
            versions=library_versions(),
            implementation=implementation_stamp(),
            attributes=attribute_stamp(entry),
        )


class Manifest(msgspec.Struct, kw_only=True):
    """What a run was on, and which models and commands it has seen.

    `data_hash` covers the codes, and `numbers_hash` the real columns' numbers too. A run that was
    stored without the second gets it when it is resumed.
    """

    format: str = FORMAT
    version: int = VERSION
    data_hash: str
    fold_hash: str
    seed: int
    targets: tuple[Any, ...]
    refit: bool
    unit: str
    notes: tuple[str, ...]
    scheme: Scheme | None = None
    seeds: int | None = None
    copies: int = 0
    numbers_hash: str | None = None
    commands: list[str] = []
    models: dict[str, StoredModel] = {}
    schema: list[dict[str, Any]]

    def require_same_run(self, other: "Manifest", folder: object) -> None:
        """Refuse to add to a run whose scores would not be comparable."""
        if self.numbers_hash not in (None, other.numbers_hash):
            raise InputError(f"{folder} holds a run on other data. Use a new folder.")
        for field, difference in _MUST_MATCH.items():
            if getattr(self, field) != getattr(other, field):
                raise InputError(f"{folder} holds a run on {difference}. Use a new folder.")


class RunFolder:
    """A manifest, the folds, and one file per finished fit."""

    _claimed: Manifest

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    @contextmanager
    def claimed(
        self, design: Design, data: Rows, entries: Sequence[Entry], command: str | None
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
            self._register(design, data, entries, command)
            yield

    def save(self, entry: Entry, index: int, outcome: Outcome) -> None:
        """Store one fit."""
        arrays = _present(outcome, _SCORES)
        record = msgspec.to_builtins(outcome.record, enc_hook=storage.plain)
        storage.write_archive(self._fit_path(entry.key, index), record, arrays)

    def outcomes(self, key: str, folds: int, *, discard_damaged: bool = False) -> Outcomes:
        """The stored fits of one model. A damaged one counts as not yet run."""
        found = {}
        for index in range(folds):
            if not (path := self._fit_path(key, index)).exists():
                continue
            try:
                header, arrays = storage.read_archive(path)
                record = msgspec.convert(header, FitRecord)
                found[index] = Outcome(record, *map(arrays.get, _SCORES))
            except (InputError, msgspec.ValidationError):
                if discard_damaged:
                    path.replace(path.with_suffix(".damaged"))
                fate = "That fit is run again" if discard_damaged else "Resuming the run mends it"
                _logger.warning("%s is damaged. %s.", path, fate)
        return found

    def may_differ(self, entry: Entry, stored: Outcomes) -> bool:
        """Whether a model might now give other scores than those stored."""
        ran_elsewhere = any(outcome.record.versions for outcome in stored.values())
        stamp = self._claimed.models[entry.label].implementation
        return bool(entry.foreign_models) or ran_elsewhere or stamp != implementation_stamp()

    def confirm(self, entry: Entry) -> None:
        """Note that a model's stored fits are those that it gives now."""
        model, known = StoredModel.of(entry), self._claimed.models[entry.label]
        if len(self._fit_paths(known.key)) > 1:
            model.versions = merged_versions([known.versions, model.versions])
        self._claimed.models[entry.label] = model
        self._write_manifest(self._claimed, self.path)

    def set_aside(self, label: str) -> None:
        """Move a changed model's fits into a subfolder, which is a run of its own."""
        model = self._claimed.models[label]
        if not (paths := self._fit_paths(model.key)):
            return
        folders = (self.path / f"replaced-{number}" for number in count(1))
        folder = next(folder for folder in folders if not folder.exists())
        try:
            folder.mkdir()
            shutil.copyfile(self.path / _FOLDS, folder / _FOLDS)
            manifest = msgspec.structs.replace(self._claimed, models={label: model})
            self._write_manifest(manifest, folder)
            for path in paths:
                path.replace(folder / path.name)
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
        _logger.warning(
            "%s has changed, or ignores its seed, so it is fitted again. "
            "Its earlier fits are in %s.",
            label,
            folder,
        )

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

    def has_other_folds(self, design: Design) -> bool:
        """Whether the folder holds a run whose folds are not these."""
        return (self.path / _MANIFEST).exists() and self.manifest().fold_hash != design.fold_hash()

    def seeds(self) -> int | None:
        """The number of seeds, if the folder holds a run on a single split."""
        if not (self.path / _MANIFEST).exists():
            return None
        design = self.design()
        return len(design.folds) if design.is_single_split else None

    def design(self) -> Design:
        """The stored sample space and folds."""
        manifest, (_, arrays) = self.manifest(), storage.read_archive(self.path / _FOLDS)
        folds = tuple(folds_of(arrays["assignments"]))
        scheme, index = manifest.scheme, _read_index(arrays)
        if scheme is None:
            # Version 1 had only these schemes, and one seed.
            scheme = Scheme.GROUPED if "groups" in arrays else Scheme.SHUFFLED
            scheme = Scheme.TEST_SET if len(folds) == 1 else scheme
        return Design(
            schema=storage.schema_from_json(manifest.schema),
            unit=manifest.unit,
            folds=folds,
            scheme=scheme,
            is_single_split=manifest.seeds is not None or len(folds) == 1,
            seed=manifest.seed,
            targets=manifest.targets,
            refit=manifest.refit,
            notes=manifest.notes,
            index=index,
            copies=manifest.copies,
            **{name: arrays.get(name) for name in _ROW_ARRAYS},
        )

    def _register(
        self, design: Design, data: Rows, entries: Sequence[Entry], command: str | None
    ) -> None:
        codes = data.with_fields(measurements={}) if isinstance(data, Dataset) else data
        manifest = wanted = Manifest(
            data_hash=codes.fingerprint(),
            numbers_hash=data.fingerprint() if design.schema.real_names else "",
            fold_hash=design.fold_hash(),
            seed=design.seed,
            targets=tuple(map(storage.plain, design.targets)),
            refit=design.refit,
            unit=design.unit,
            notes=design.notes,
            scheme=design.scheme,
            seeds=len(design.folds) if design.is_single_split else None,
            copies=design.copies,
            schema=storage.schema_to_json(design.schema),
        )
        if (self.path / _MANIFEST).exists():
            (manifest := self.manifest()).require_same_run(wanted, self.path)
        else:
            arrays = {"assignments": design.assignments, **_present(design, _ROW_ARRAYS)}
            storage.write_archive(self.path / _FOLDS, {}, arrays | _index_arrays(design.index))
        models = {entry.label: StoredModel.of(entry) for entry in entries}
        for label, model in models.items():
            known = manifest.models.get(label, model)
            if known.key != model.key and known.settings != model.settings:
                raise InputError(
                    f"{self.path} holds {label!r} with other settings. Give this one another "
                    "label, as in `-m v2=SPEC`, or use a new folder."
                )
        self._claimed = manifest
        for label, model in models.items():
            known = manifest.models.get(label, model)
            if (known.key, known.attributes) != (model.key, model.attributes):
                self.set_aside(label)
            if label not in manifest.models or not self._fit_paths(known.key):
                manifest.models[label] = model
        manifest.version, manifest.numbers_hash = VERSION, wanted.numbers_hash
        manifest.schema = wanted.schema
        if command and command not in manifest.commands:
            manifest.commands.append(command)
        self._write_manifest(manifest, self.path)
        for stale in self.path.glob(f".*{storage.PARTIAL_SUFFIX}"):
            stale.unlink()

    def _write_manifest(self, manifest: Manifest, folder: Path) -> None:
        storage.write_text(folder / _MANIFEST, json.dumps(msgspec.to_builtins(manifest), indent=1))

    def _fit_path(self, key: str, index: int) -> Path:
        return self.path / f"fit-{Path(key).name}-{index}.npz"

    def _fit_paths(self, key: str) -> list[Path]:
        return list(self.path.glob(f"fit-{Path(key).name}-*.npz"))


def _present(holder: object, names: Sequence[str]) -> dict[str, np.ndarray]:
    arrays = {name: getattr(holder, name) for name in names}
    return {name: array for name, array in arrays.items() if array is not None}


def _index_arrays(index: pd.Index) -> dict[str, np.ndarray]:
    """The rows' labels as the bytes of a Parquet file. Labels of mixed types are kept as text."""
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    if any(map(_needs_text, levels)):
        levels = [level.astype(str) if level.dtype == object else level for level in levels]
        index = pd.MultiIndex.from_arrays(levels) if levels[1:] else levels[0]
    if index.equals(pd.RangeIndex(len(index))) and index.name is None:
        return {"rows": np.array(len(index))}
    index = index.set_names([None if name is None else str(name) for name in index.names])
    content = pd.DataFrame(index=index).to_parquet(index=True)
    return {"index": np.frombuffer(content, np.uint8)}


def _needs_text(level: pd.Index) -> bool:
    """Parquet holds neither mixed types nor integers past 64 bits."""
    is_huge = level.inferred_type == "integer" and level.infer_objects().dtype == object
    return is_huge or level.inferred_type.startswith(("mixed", "unknown"))


def _read_index(arrays: dict[str, np.ndarray]) -> pd.Index:
    if "index" in arrays:
        return pd.read_parquet(io.BytesIO(arrays["index"].tobytes())).index
    rows = int(arrays["rows"]) if "rows" in arrays else arrays["assignments"].shape[1]
    return pd.RangeIndex(rows)


@cache
def implementation_stamp() -> str:
    """A hash of samefold's source and of the versions under it."""
    digest = hashlib.sha256(repr(library_versions()).encode())
    # An editable install links to the source folders.
    folders = os.walk(samefold.__path__[0], followlinks=True)
    paths = (Path(folder, name) for folder, _, names in folders for name in names)
    for content in sorted({path.read_bytes() for path in paths if path.suffix == ".py"}):
        digest.update(content)
    return digest.hexdigest()[:16]


def attribute_stamp(entry: Entry) -> str:
    """A hash of a user's model's attributes and module. Their change may show on few folds."""
    if not entry.foreign_models:
        return ""
    import joblib

    sources = [_module_source(module_of(model)) for model in entry.foreign_models]
    try:
        attributes = [model.__reduce_ex__(2)[1:3] for model in entry.foreign_models]
        return str(joblib.hash([sources, attributes]))
    except (PicklingError, TypeError, AttributeError):
        return str(joblib.hash(sources))


def _module_source(name: str) -> bytes:
    """The running script is left out, since adding a model to the run edits it too."""
    path = None if name == "__main__" else getattr(sys.modules.get(name), "__file__", None)
    return Path(path).read_bytes() if path and Path(path).is_file() else b""


def telling_fold(stored: Mapping[int, Outcome]) -> int:
    """The fold to fit again. It has the least likely row, which smoothing affects most."""
    if 0 in stored and not stored[0].record.mass:
        return 0
    return min(stored, key=lambda index: np.min(stored[index].log_prob))  # type: ignore[arg-type]


def have_same_scores(stored: Outcome, fresh: Outcome) -> bool:
    """Whether a fold that was fitted again gave what it gave before."""
    assert stored.log_prob is not None
    assert fresh.log_prob is not None
    return np.allclose(stored.log_prob, fresh.log_prob, rtol=0, atol=_SAME_NATS)
