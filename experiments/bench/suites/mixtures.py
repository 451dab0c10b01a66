"""Mixtures, at the same k and number of EM steps."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import samefold as sf
from samefold.experiments.bench import baselines
from samefold.experiments.bench.inputs import Inputs, integer_frame
from samefold.experiments.bench.race import Race

_K, _STEPS, _ALPHA = 16, 20, 0.05


def races(inputs: Inputs) -> Iterator[Race]:
    """k = 16 and 20 steps. The tree mixtures start from the same responsibilities."""
    for name in ("baudio", "kdd", "cr52"):
        yield from _on(name, integer_frame(inputs.benchmark(name)))
    frame = integer_frame(inputs.benchmark("dna"))
    yield Race(
        "logistic_network",
        "dna",
        "scikit-learn",
        partial(sf.model("native.logistic_network", l1=6, orders=1, epochs=40).fit, frame),
        partial(_sklearn_network, frame.to_numpy(np.float64), 6),
        lambda ours, theirs: _alike(0.01, ours.log_prob(frame).mean(), theirs),
        "sklearn",
    )


def _on(name: str, frame: pd.DataFrame) -> Iterator[Race]:
    classes: Any = sf.model("native.latent_class", k=_K, max_iter=_STEPS, tol=0, alpha=1e-6)
    yield Race(
        "latent_class",
        name,
        "StepMix",
        partial(classes.fit, frame),
        partial(_stepmix, frame),
        lambda ours, theirs: _alike(0.01, ours.trace[-1], theirs.score(frame)),
        "bench",
    )
    shares = classes.fit(frame).responsibilities(frame).to_numpy()
    trees: Any = sf.model("native.tree_mixture", max_iter=_STEPS, tol=0, alpha=_ALPHA, shrinkage=0)
    yield Race(
        "tree_mixture",
        name,
        "NumPy",
        partial(trees.fit_from, frame, shares),
        partial(baselines.tree_mixture, frame.to_numpy(), shares, _STEPS, _ALPHA),
        lambda ours, theirs: _alike(0.005, ours.trace[-1], theirs),
    )
    bagging = sf.model("native.bagged_trees", k=_K)
    yield Race(
        "bagged_trees, with scoring",
        name,
        "NumPy",
        lambda: bagging.fit(frame).log_prob(frame).mean(),
        partial(baselines.bagged_trees, frame.to_numpy(), _K),
        partial(_alike, 0.005),
    )


def _alike(slack: float, ours: float, theirs: float) -> tuple[bool, str]:
    gain = (ours - theirs) / abs(theirs)
    return bool(gain >= -slack), f"likelihood {gain:+.2%}"


def _stepmix(frame: pd.DataFrame) -> Any:
    from stepmix import StepMix

    model = StepMix(
        _K,
        measurement="binary",
        max_iter=_STEPS,
        abs_tol=0,
        random_state=0,
        verbose=0,
        progress_bar=0,
    )
    return model.fit(frame)


def _sklearn_network(rows: np.ndarray, l1: float) -> float:
    """The mean training log-likelihood of one L1 regression per column."""
    from sklearn.linear_model import LogisticRegression

    total, inputs = 0.0, np.column_stack([np.zeros(len(rows)), rows])
    for column, values in enumerate(rows.T):
        model = LogisticRegression(C=1 / l1, l1_ratio=1, solver="liblinear", intercept_scaling=10)
        logits = model.fit(inputs[:, : column + 1], values).decision_function(
            inputs[:, : column + 1]
        )
        total += (values * logits - np.logaddexp(0, logits)).mean()
    return total
