"""Fitted models on disk: JSON and plain arrays, never a pickle. docs/formats.md has the layout."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from samefold import storage
from samefold.errors import InputError, SamefoldError
from samefold.native.stored_forms import Form, stored_form

FORMAT, VERSION = "samefold model", 1


def save_model(fitted: Any, path: str | Path) -> None:
    """Write a fitted model of any backend. A library's network is saved as its graph and tables.

    Two kinds hold rows of the training data, because they are made of them: `full_joint`, and a
    sampled posterior, whose ArviZ groups need them.
    """
    arrays: dict[str, np.ndarray] = {}

    def to_json(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := f"a{len(arrays)}"] = value
            return {"array": name}
        return storage.plain(value)

    model = msgspec.to_builtins(stored_form(fitted), enc_hook=to_json)
    schema = storage.schema_to_json(fitted.schema)
    header = {"format": FORMAT, "version": VERSION, "schema": schema, "model": model}
    storage.write_archive(Path(path), header, arrays)


def load_model(path: str | Path) -> Any:
    """The fitted model that `save_model` wrote. No library is needed to use it."""
    header, arrays = storage.read_archive(Path(path))
    storage.require_version(header, FORMAT, VERSION, Path(path))

    try:
        stored = msgspec.convert(
            header["model"], Form, dec_hook=lambda _, own: arrays[own["array"]]
        )
        return stored.fitted(storage.schema_from_json(header["schema"]))
    except (SamefoldError, LookupError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
