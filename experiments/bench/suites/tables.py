"""Trees, chains and classifiers, from a DataFrame to a fitted model."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import samefold as sf
from samefold.experiments.bench import baselines
from samefold.experiments.bench.inputs import SHAPES, Inputs, generated, integer_frame
from samefold.experiments.bench.race import Race, close
from samefold.native.counting.families import flat_tables
from samefold.native.learners.chow_liu import column_information
from samefold.networks.network import chain_parents


def races(inputs: Inputs) -> Iterator[Race]:
    """Chow-Liu against the libraries, then each simple learner on every generated shape."""
    baudio = integer_frame(inputs.benchmark("baudio"))
    for peer, run in (("pomegranate", _pomegranate_tree), ("pgmpy", _pgmpy_tree)):
        yield Race(
            "chow_liu",
            "baudio",
            peer,
            _fit("chow_liu", baudio),
            partial(run, baudio),
            _same_tree,
            peer,
        )
    for shape in SHAPES:
        yield from _on_shape(shape)
    votes = integer_frame(generated("150 x 5")[1])
    for label, frame in (("150 x 5", votes), ("baudio, 20 columns", baudio.iloc[:, :20])):
        yield Race(
            "tan",
            label,
            "pgmpy",
            _fit("tan", frame),
            partial(_pgmpy_tree, frame, "tan"),
            _same_tree,
            "pgmpy",
        )


def _on_shape(shape: str) -> Iterator[Race]:
    data = generated(shape)[1]
    frame = integer_frame(data)
    # States that no row has are unknown to a plain frame.
    data = sf.Dataset.from_frame(frame)
    sizes, rows = data.schema.cardinalities, integer_frame(data).to_numpy()
    same_tables = close(1e-9, lambda fitted: flat_tables(fitted.network.tables))
    for name, order in (("independent", 0), ("markov_chain", 1)):
        theirs: Any = partial(baselines.tables, rows, sizes, chain_parents(len(sizes), order))
        yield Race(name, shape, "NumPy", _fit(name, frame), theirs, same_tables)
    theirs = partial(baselines.tree_weight, rows, int(sizes.max()))
    yield Race(
        "chow_liu",
        shape,
        "NumPy",
        _fit("chow_liu", frame),
        theirs,
        close(1e-5, partial(_weight, data)),
    )
    same_counts = close(0, lambda fitted: np.sort(fitted.counts))
    counting = partial(_grouped_counts, frame)
    yield Race("full_joint", shape, "pandas", _fit("full_joint", frame), counting, same_counts)
    yield Race(
        "naive_bayes",
        shape,
        "scikit-learn",
        _fit("naive_bayes", frame),
        partial(_sklearn_tables, rows),
        close(1e-9, lambda fitted: flat_tables(fitted.network.tables[:-1])),
        "sklearn",
    )


def _grouped_counts(frame: pd.DataFrame) -> np.ndarray:
    return np.sort(frame.value_counts(sort=False).to_numpy())


def _fit(name: str, frame: pd.DataFrame) -> Any:
    return partial(sf.model(f"native.{name}").fit, frame)


def _weight(data: sf.Dataset, fitted: Any) -> float:
    information = column_information(data)
    return float(sum(information[own[0], c] for c, own in enumerate(fitted.network.parents) if own))


def _same_tree(ours: Any, edges: Any) -> tuple[bool, str]:
    own = {frozenset((p, child)) for child, ps in enumerate(ours.network.parents) for p in ps}
    return own == set(map(frozenset, edges)), "same edges"


def _pomegranate_tree(frame: pd.DataFrame) -> list[tuple[int, int]]:
    from pomegranate.bayesian_network import BayesianNetwork

    model = BayesianNetwork(algorithm="chow-liu", pseudocount=1e-6).fit(frame.to_numpy(copy=True))
    return [(parent, child) for child, own in enumerate(model.structure) for parent in own]


def _pgmpy_tree(frame: pd.DataFrame, kind: str = "chow-liu") -> list[tuple[int, int]]:
    from pgmpy.estimators import TreeSearch

    search = TreeSearch(
        pd.DataFrame(frame.to_numpy()), root_node=0, n_jobs=2 if kind != "tan" else 1
    )
    return list(search.estimate(kind, frame.shape[1] - 1, show_progress=False).edges())


def _sklearn_tables(rows: np.ndarray) -> np.ndarray:
    from sklearn.naive_bayes import CategoricalNB

    return np.exp(flat_tables(CategoricalNB().fit(rows[:, :-1], rows[:, -1]).feature_log_prob_))
