"""Fitted models on disk: JSON and plain arrays, never a pickle. docs/formats.md has the layout."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from samefold import storage
from samefold.data.schema import Schema
from samefold.distributions.base import FAMILIES, Distribution
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.network import NetworkDistribution, network_record
from samefold.distributions.sequences import SequenceDistribution
from samefold.distributions.tables import TableDistribution
from samefold.errors import InputError, SamefoldError, UnsupportedError
from samefold.models.registry import model_class, model_names
from samefold.models.selection import with_selection
from samefold.networks.writing import WRITERS
from samefold.protocol import Fitted, Selection, network_of, optional_network, selection_of

FORMAT, VERSION = "samefold model", 1

_OTHER_FORMATS = {
    "networks and graphs": "bn dne dsc dsl gexf gml graphml gv hugin jgum bgum neta net o3prm pmml "
    "uai xbn xdsl",
    "pictures and documents": "bmp doc docx eps gif htm html jpeg jpg md pdf png ps svg tex tif "
    "tiff txt webp",
    "data": "arff csv dta feather json jsonl ods parquet pq sav toml tsv xls xlsx yaml yml",
    "other programs' objects": "h5 hdf5 ipynb joblib mat nc npy onnx pickle pkl pt pth py rda "
    "rdata rds safetensors",
    "compressed files": "7z bz2 gz tar tgz xz zst",
}
"""Extensions that promise something other than a zip archive, by what they are used for."""


def require_model_file_name(path: Path) -> None:
    """Refuse a name that would make people and programs take a model file for another format."""
    suffix = path.suffix.lower()
    is_other_format = any(suffix[1:] in names.split() for names in _OTHER_FORMATS.values())
    if is_other_format or suffix in WRITERS:
        raise InputError(
            f"A model file cannot be named {path.name!r}: it is not in the {suffix} format. Use a "
            "name such as votes.model. `samefold fit` and `fitted.network.save` also write a "
            f"network as {', '.join(WRITERS)}."
        )


def save_model(fitted: Fitted, path: str | Path) -> None:
    """Write a fitted model of any backend. A library's network is saved as its graph and tables.

    Two kinds hold rows of the training data, because they are made of them: `full_joint`, and a
    sampled posterior, whose ArviZ groups need them.

    The file is samefold's own format, so a name that promises another, such as .bif or .pkl, is
    refused.

    Args:
        fitted: A fit of any built-in model, or of a family that is declared with `stored_as`.
        path: The file, which is replaced if it exists.

    Example:
        >>> import samefold as sf
        >>> frame = sf.random_network(4).sample(200)
        >>> fitted = sf.native.ChowLiu().fit(frame)
        >>> sf.save_model(fitted, "tree.model")
        >>> sf.load_model("tree.model").edges == fitted.edges
        True
    """
    require_model_file_name(Path(path))
    arrays: dict[str, np.ndarray] = {}
    model = _encoded_model(fitted, arrays)
    schema = storage.schema_to_json(_schema_of(fitted))
    header = {"format": FORMAT, "version": VERSION, "schema": schema, "model": model}
    storage.write_archive(Path(path), header, arrays)


def load_model(path: str | Path) -> TableDistribution | DensityDistribution | SequenceDistribution:
    """The fitted model that `save_model` wrote. No library is needed to use it.

    Args:
        path: The file.

    Returns:
        A model that gives the same scores and answers as the one that was saved.

    Example:
        >>> import samefold as sf
        >>> frame = sf.random_network(4).sample(200)
        >>> fitted = sf.native.ChowLiu().fit(frame)
        >>> sf.save_model(fitted, "tree.model")
        >>> bool((sf.load_model("tree.model").log_prob(frame) == fitted.log_prob(frame)).all())
        True
    """
    header, arrays = storage.read_archive(Path(path))
    storage.require_version(header, FORMAT, VERSION, Path(path))
    try:
        schema = storage.schema_from_json(header["schema"])
        return _decoded_model(header["model"], schema, arrays)
    except _UnknownKindError as error:
        raise InputError(
            f"{path} holds a model of the kind {error}, which no registered model makes. If it is "
            "your own, import its module before you load the file."
        ) from None
    except (SamefoldError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


class _UnknownKindError(Exception):
    """No class opens this kind of stored model."""


def _schema_of(fitted: Fitted) -> Schema:
    return fitted.schema if isinstance(fitted, Distribution) else network_of(fitted).schema


def _encoded_model(fitted: Fitted, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    if isinstance(fitted, Distribution) and fitted.stored_as is not None:
        kind, stored = fitted.stored_as, fitted._stored()
    elif not isinstance(fitted, Distribution) and (network := optional_network(fitted)):
        kind, stored = NetworkDistribution.stored_as, network_record(network)
    else:
        raise UnsupportedError(
            f"samefold has no stored form for a {type(fitted).__name__}. A family gets one by "
            "extending `TableDistribution` or `SequenceDistribution` with `stored_as`."
        )
    if reserved := stored.keys() & {"kind", "selection", "schema"}:
        raise UnsupportedError(f"A stored model cannot have a field named {min(reserved)!r}.")
    selection = msgspec.to_builtins(selection_of(fitted), enc_hook=storage.plain)
    return {"kind": kind, "selection": selection, **_encoded(stored, _schema_of(fitted), arrays)}


def _encoded(value: Any, schema: Schema, arrays: dict[str, np.ndarray]) -> Any:
    """A value as JSON. Its arrays are added to `arrays`, and their names stand for them."""
    if isinstance(value, Distribution):
        record = _encoded_model(value, arrays)
        if value.schema != schema:
            record["schema"] = storage.schema_to_json(value.schema)
        return record
    if type(value) is np.ndarray and not value.dtype.hasobject:
        arrays[name := f"a{len(arrays)}"] = value
        return {"array": name}
    is_mapping = isinstance(value, Mapping) and all(isinstance(key, str) for key in value)
    if is_mapping and not (_is_array(value) or _is_model(value)):
        return {key: _encoded(item, schema, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encoded(item, schema, arrays) for item in value]
    is_plain = value is None or isinstance(
        value, str | int | float | np.integer | np.floating | np.bool_
    )
    if is_plain or (isinstance(value, Hashable) and value in schema):
        return storage.plain(value)
    raise UnsupportedError(
        f"A model file cannot hold this {type(value).__name__}. It takes numbers, text, arrays of "
        "those, lists, mappings from text, and other distributions."
    )


def _is_array(record: Mapping[str, Any]) -> bool:
    return record.keys() == {"array"}


def _is_model(record: Mapping[str, Any]) -> bool:
    return record.keys() >= {"kind", "selection"}


def _decoded(value: Any, schema: Schema, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return tuple(_decoded(item, schema, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if _is_array(value):
        return arrays[value["array"]]
    if _is_model(value):
        return _decoded_model(value, schema, arrays)
    return {key: _decoded(item, schema, arrays) for key, item in value.items()}


def _decoded_model(record: dict[str, Any], schema: Schema, arrays: Mapping[str, np.ndarray]) -> Any:
    family, selection = _family(record.pop("kind")), record.pop("selection")
    if "schema" in record:
        schema = storage.schema_from_json(record.pop("schema"))
    fitted = family._restored(schema, _decoded(record, schema, arrays))
    if selection is None:
        return fitted
    return with_selection(fitted, msgspec.convert(selection, Selection))


def _family(kind: str) -> type[Distribution]:
    """The class that opens a kind. Registered models are imported until one has brought it in.

    A file never names a module, so opening one cannot choose what code is run.
    """
    for name in model_names() if kind not in FAMILIES else ():
        with suppress(InputError):
            model_class(name)
        if kind in FAMILIES:
            break
    if kind not in FAMILIES:
        raise _UnknownKindError(repr(kind))
    return FAMILIES[kind]
