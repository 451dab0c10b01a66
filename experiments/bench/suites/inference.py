"""Scoring, sampling and queries."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import samefold as sf
from samefold.adapters.network import LibraryNetwork
from samefold.adapters.pyagrum.bridge import node_name
from samefold.data.distinct import one_hot
from samefold.data.matching import stacked
from samefold.experiments.bench.inputs import SHAPES, Inputs, generated
from samefold.experiments.bench.race import Race, close
from samefold.native.fitted import FittedNetwork

_ROWS, _SAMPLES = 2000, 100_000


def races(inputs: Inputs) -> Iterator[Race]:
    """Every column's posterior in half-observed rows, and draws, against pyAgrum."""
    for name in ("alarm", "hepar2"):
        yield from _against_pyagrum(*inputs.network(name))
    for shape in SHAPES:
        fitted, data = generated(shape)
        plain = LibraryNetwork(fitted.network)
        ours, theirs = (partial(own.log_prob, data) for own in (fitted, plain))
        yield Race("log_prob", shape, "NumPy", ours, theirs, close(1e-9))
        draws = (partial(own.sample, len(data)) for own in (fitted, plain))
        yield Race("sample", shape, "NumPy", next(draws), next(draws), _same_margins)


def _against_pyagrum(label: str, fitted: FittedNetwork) -> Iterator[Race]:
    full = fitted.sample(_ROWS)
    frame = full.mask(np.random.default_rng(0).random(full.shape) < 0.5)
    codes = sf.Dataset.from_frame(frame, missing="marginalize").codes.tolist()

    def lazy_propagation() -> np.ndarray:
        import pyagrum

        net = sf.to_pyagrum(fitted.network, coded=True)
        engine, answers = pyagrum.LazyPropagation(net), []
        for row in codes:
            engine.setEvidence({node_name(c): code for c, code in enumerate(row) if code >= 0})
            engine.makeInference()
            for column, (code, size) in enumerate(
                zip(row, fitted.schema.cardinalities, strict=True)
            ):
                answers.append(
                    engine.posterior(column).toarray() if code < 0 else np.eye(size)[code]
                )
        return np.concatenate(answers)

    def generator() -> pd.DataFrame:
        import pyagrum

        frame: pd.DataFrame = pyagrum.generateSample(sf.to_pyagrum(fitted.network), _SAMPLES)[0]
        return frame

    def ours() -> pd.DataFrame:
        return FittedNetwork(fitted.network).posteriors(frame)

    yield Race(
        "posteriors", f"{label}, 2k rows", "pyAgrum", ours, lazy_propagation, close(1e-9), "pyagrum"
    )
    sample = partial(fitted.sample, _SAMPLES)
    yield Race(
        "sample", f"{label}, 100k rows", "pyAgrum", sample, generator, _same_margins, "pyagrum"
    )


def _same_margins(ours: pd.DataFrame, theirs: Any) -> tuple[bool, str]:
    first = sf.Dataset.from_frame(ours.iloc[:20_000])
    both = stacked(
        [
            first,
            sf.Dataset.from_frame(theirs.iloc[:20_000].rename(columns={str(n): n for n in ours})),
        ]
    )
    shares = [one_hot(both.schema, half).mean(axis=0) for half in np.split(both.columns, 2, axis=1)]
    return bool(np.abs(shares[0] - shares[1]).max() < 5 / np.sqrt(2 * len(first))), "same margins"
