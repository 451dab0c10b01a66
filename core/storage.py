"""Files that samefold stores: JSON beside plain arrays, written whole or not at all."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import numpy as np

from samefold.data.schema import Schema, Variable
from samefold.errors import InputError

PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    """Replace a file only once its new content is on disk."""
    partial = path.with_name(f".{uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if partial.exists():
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    write_atomically(path, lambda file: file.write(text.encode()))


def write_archive(path: Path, header: Any, arrays: Mapping[str, np.ndarray]) -> None:
    """An .npz file of arrays and a JSON header. Nothing in it is pickled."""
    content: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    content |= arrays
    write_atomically(path, lambda file: np.savez(file, **content))


def read_archive(path: Path) -> tuple[Any, dict[str, np.ndarray]]:
    """The header and arrays that `write_archive` stored."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = dict(archive)
        return json.loads(arrays.pop("header").tobytes()), arrays
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except MemoryError:
        raise
    except Exception as error:
        # Damaged bytes can raise almost anything in zipfile, zlib and NumPy's header parser.
        raise InputError(
            f"{path} is not a file that samefold saved, or is damaged ({error})."
        ) from None


def require_version(header: Any, kind: str, newest: int, path: Path) -> None:
    """Refuse a file of another kind, or from a later release."""
    if not isinstance(header, dict) or header.get("format") != kind:
        raise InputError(f"{path} is not a {kind}.")
    if header.get("version") not in range(1, newest + 1):
        raise InputError(
            f"{path} has format version {header.get('version')}, and this samefold reads up to "
            f"{newest}. Upgrade samefold."
        )


def plain(value: Any) -> Any:
    """A label as a JSON value: itself if it is one, else its text."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, str | int | float) else str(value)


def schema_to_json(schema: Schema) -> list[dict[str, Any]]:
    """A schema as JSON values."""
    return [
        {
            "name": plain(v.name),
            **({"levels": list(map(plain, v.name))} if isinstance(v.name, tuple) else {}),
            "states": list(map(plain, v.states)),
            "edges": None if v.edges is None else list(v.edges),
            "lenient": v.lenient,
            "kind": v.kind,
            **({"leeways": list(v.leeways)} if v.leeways else {}),
        }
        for v in schema
    ]


def schema_from_json(columns: list[dict[str, Any]]) -> Schema:
    """The schema that `schema_to_json` wrote."""
    return Schema(
        tuple(
            Variable(
                tuple(column["levels"]) if "levels" in column else column["name"],
                tuple(column["states"]),
                None if column["edges"] is None else tuple(column["edges"]),
                column["lenient"],
                column.get("kind", "categorical" if column["edges"] is None else "ordered"),
                leeways=tuple(column.get("leeways", ())),
            )
            for column in columns
        )
    )


def require_unused(folder: Path, ours: Sequence[str] = ()) -> None:
    """Refuse a folder in which writing could overwrite somebody's files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder.")
    for path in folder.glob("*"):
        if path.name not in ours and path.suffix != PARTIAL_SUFFIX:
            raise InputError(f"{folder} holds other files, such as {path.name}. Use a new folder.")
