"""Fitted models on disk: JSON and plain arrays, never a pickle. docs/formats.md has the layout."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from samefold import storage
from samefold.data.dataset import Dataset
from samefold.data.schema import Schema
from samefold.distributions.chain import SequenceChain
from samefold.errors import InputError, SamefoldError, UnsupportedError
from samefold.native.autoregressive.fitted import AutoregressiveNetwork
from samefold.native.autoregressive.passes import Weights
from samefold.native.classifiers.full_joint import JointTable
from samefold.native.classifiers.networks import NetworkClassifier
from samefold.native.counting.families import flat_tables
from samefold.native.counting.indicators import layout_of
from samefold.native.fitted import FittedNetwork
from samefold.native.learners.sequence_chain import NativeChain
from samefold.native.mixtures.fitted import FittedMixture
from samefold.networks.network import Network, network_from_cells
from samefold.posterior.draws import MixtureDraws
from samefold.posterior.mixture import MixturePosterior
from samefold.posterior.predictive import ClassMixture
from samefold.selection.choose import with_selection
from samefold.selection.record import Selection

FORMAT, VERSION = "samefold model", 1

Node = dict[str, Any]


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

    model = msgspec.to_builtins(_describe(fitted), enc_hook=to_json)
    schema = storage.schema_to_json(fitted.schema)
    header = {"format": FORMAT, "version": VERSION, "schema": schema, "model": model}
    storage.write_archive(Path(path), header, arrays)


def load_model(path: str | Path) -> Any:
    """The fitted model that `save_model` wrote. No library is needed to use it."""
    header, arrays = storage.read_archive(Path(path))
    storage.require_version(header, FORMAT, VERSION, Path(path))

    def with_arrays(value: Any) -> Any:
        if isinstance(value, dict) and value.keys() == {"array"}:
            return arrays[value["array"]]
        if isinstance(value, dict):
            return {key: with_arrays(own) for key, own in value.items()}
        return list(map(with_arrays, value)) if isinstance(value, list) else value

    try:
        return _build(with_arrays(header["model"]), storage.schema_from_json(header["schema"]))
    except (SamefoldError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _describe(fitted: Any) -> Node:
    node: Node = {"selection": getattr(fitted, "selection", None)}
    if isinstance(network := getattr(fitted, "network", None), Network):
        node |= {
            "kind": "network",
            "parent_counts": np.array(list(map(len, network.parents))),
            "parents": np.array([p for own in network.parents for p in own], dtype=np.int64),
            "cells": flat_tables(network.tables),
        }
        if isinstance(fitted, NetworkClassifier):
            node |= {"kind": "classifier", "target": fitted.target, "counts": fitted.class_counts}
    elif isinstance(fitted, FittedMixture):
        node |= {
            name: getattr(fitted, name) for name in ("weights", "trace", "converged", "labels")
        }
        node |= {"kind": "mixture", "components": list(map(_describe, fitted.components))}
    elif isinstance(fitted, JointTable):
        node |= {"kind": "joint", "rows": fitted.rows.columns, "counts": fitted.counts}
        node |= {"target": fitted.target, "alpha": fitted.alpha}
    elif isinstance(fitted, ClassMixture):
        node |= {"kind": "classes", "draws": vars(fitted.draws)}
        if isinstance(fitted, MixturePosterior):
            node |= {"kind": "posterior", "rows": fitted.data.columns}
            node |= {"concentration": fitted.concentration, "alpha": fitted.alpha}
    elif isinstance(fitted, AutoregressiveNetwork):
        node |= {"kind": "autoregressive", "order": fitted.order, "epochs": fitted.epochs}
        node |= {"references": fitted.layout.reference, "weights": fitted.weights._asdict()}
    elif isinstance(fitted, SequenceChain):
        node |= {"kind": "chain", "table": fitted.table}
    else:
        raise UnsupportedError(f"samefold has no stored form for a {type(fitted).__name__}.")
    return node


def _build(node: Node, schema: Schema) -> Any:
    fitted = _BUILDERS[node["kind"]](node, schema)
    if node["selection"] is None:
        return fitted
    return with_selection(fitted, msgspec.convert(node["selection"], Selection))


def _network(node: Node, schema: Schema) -> Network:
    if node["parents"].min(initial=0) < 0:
        raise InputError("a parent is not a column.")
    lists = np.split(node["parents"], node["parent_counts"].cumsum()[:-1])
    parents = tuple(tuple(own.tolist()) for own in lists)
    return network_from_cells(schema, parents, node["cells"])


def _autoregressive(node: Node, schema: Schema) -> AutoregressiveNetwork:
    layout = layout_of(schema.cardinalities[node["order"]], node["references"])
    weights, features = Weights(**node["weights"]), len(layout.owner)
    hidden, classes = weights.inputs.shape[1], weights.classes.size
    shapes = (features, features), (features + 1, hidden), (features, hidden), (classes, features)
    if tuple(part.shape for part in weights[:4]) != shapes:
        raise InputError("its weights do not fit its columns.")
    return AutoregressiveNetwork(schema, node["order"], layout, weights, node["epochs"])


def _chain(node: Node, schema: Schema) -> NativeChain:
    if set(node["table"].shape) != {schema.cardinalities[0] + 1}:
        raise InputError("its table does not fit its symbols.")
    return NativeChain(schema, node["table"])


_BUILDERS: dict[str, Callable[[Node, Schema], Any]] = {
    "network": lambda node, schema: FittedNetwork(_network(node, schema)),
    "classifier": lambda node, schema: NetworkClassifier(
        _network(node, schema), node["target"], node["counts"]
    ),
    "mixture": lambda node, schema: FittedMixture(
        node["weights"],
        tuple(_build(own, schema) for own in node["components"]),
        trace=tuple(node["trace"]),
        converged=node["converged"],
        labels=tuple(node["labels"]),
    ),
    "joint": lambda node, schema: JointTable(
        Dataset(schema, node["rows"]), node["counts"], node["target"], node["alpha"]
    ),
    "classes": lambda node, schema: ClassMixture(schema, MixtureDraws(**node["draws"])),
    "posterior": lambda node, schema: MixturePosterior(
        schema,
        MixtureDraws(**node["draws"]),
        Dataset(schema, node["rows"]),
        node["concentration"],
        node["alpha"],
    ),
    "autoregressive": _autoregressive,
    "chain": _chain,
}
