"""The manifest of a stored run. docs/formats.md describes it."""

from typing import Any

import msgspec

from samefold.errors import InputError
from samefold.experiments.harness.entries import Entry
from samefold.experiments.harness.twins import Description
from samefold.experiments.harness.versions import merged_versions
from samefold.models import registry

FORMAT, VERSION = "samefold run", 1
_MUST_MATCH = {
    "data_hash": "other data",
    "fold_hash": "other folds",
    "seed": "another seed",
    "targets": "other targets",
    "refit": "another `refit`",
}


class StoredModel(msgspec.Struct):
    """A model of the run: its files' key, its settings, and the library versions of its fits."""

    key: str
    settings: dict[str, Any]
    versions: dict[str, str]

    @classmethod
    def of(cls, entry: Entry, versions: dict[str, str]) -> "StoredModel":
        """An entry, with its settings as they will be read back."""
        settings = msgspec.json.encode(registry.settings_of(entry.model), enc_hook=str)
        return cls(entry.key, msgspec.json.decode(settings), versions)

    @property
    def description(self) -> Description:
        """Its name, which the key starts with, and its settings."""
        return Description(self.key.rpartition("-")[0].replace("-", ".", 1), self.settings)

    def is_same_as(self, other: "StoredModel") -> bool:
        """A later release may add a setting, or change a default that the key does not show."""
        kept = (other.settings.get(name, value) == value for name, value in self.settings.items())
        return self.key == other.key and all(kept)


class Manifest(msgspec.Struct, kw_only=True):
    """What a run was on, and which models and commands it has seen."""

    format: str = FORMAT
    version: int = VERSION
    data_hash: str
    fold_hash: str
    seed: int
    targets: tuple[Any, ...]
    refit: bool
    unit: str
    notes: tuple[str, ...]
    commands: list[str] = []
    models: dict[str, StoredModel] = {}
    schema: list[dict[str, Any]]

    def require_same_run(self, other: "Manifest", folder: object) -> None:
        """Refuse to add to a run whose scores would not be comparable."""
        for field, difference in _MUST_MATCH.items():
            if getattr(self, field) != getattr(other, field):
                raise InputError(f"{folder} holds a run on {difference}. Use a new folder.")

    def add(self, label: str, model: StoredModel, folder: object, *, is_finished: bool) -> None:
        """Take in a new model, or check that a known one has not changed."""
        known = self.models.setdefault(label, model)
        if not known.is_same_as(model):
            raise InputError(
                f"{folder} holds {label!r} with other settings or code. Give this one another "
                "label, as in `-m v2=SPEC`, or use a new folder."
            )
        if not is_finished:
            known.versions = merged_versions([known.versions, model.versions])
