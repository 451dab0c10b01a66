"""Chow-Liu trees from one float32 matrix product each, and mixtures of them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import logsumexp

from samefold.data.schema import Floats
from samefold.networks.network import Parents

TreeScores = Callable[[np.ndarray, float], np.ndarray]
"""Given row weights and a pseudo-count: each row's log-probability under their Chow-Liu tree."""


def chow_liu(rows: np.ndarray) -> Parents:
    """The tree of unweighted rows."""
    parent = _spanning_tree(_pair_tables(_marks(rows), None)).tolist()
    return ((), *((own,) for own in parent[1:]))


def tree_mixture(rows: np.ndarray, shares: Floats, steps: int, alpha: float) -> Floats:
    """EM from given responsibilities. Returns each row's log-probability."""
    tree = _tree_scores(rows)
    for _ in range(steps):
        scores = np.array([tree(own.astype(np.float32), alpha) for own in shares.T]).T
        scores += np.log(shares.mean(axis=0))
        totals = logsumexp(scores, axis=1, keepdims=True)
        shares = np.exp(scores - totals)
    return totals[:, 0]


def bagged_trees(rows: np.ndarray, k: int) -> Floats:
    """Each row's log-probability under an equal mixture of bootstrap trees."""
    rng, tree, size = np.random.default_rng(0), _tree_scores(rows), len(rows)
    samples = (np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(k))
    return logsumexp([tree(own.astype(np.float32), 1.0) for own in samples], axis=0) - np.log(k)


def _tree_scores(rows: np.ndarray) -> TreeScores:
    marks = _marks(rows)
    return partial(_binary_scores, marks) if marks.shape[2] == 1 else partial(_scores, marks, rows)


def _marks(rows: np.ndarray) -> np.ndarray:
    """Indicators of all states but the first, shape (rows, columns, states - 1)."""
    return np.ascontiguousarray(rows[:, :, None] == np.arange(1, rows.max() + 1), np.float32)


def _pair_tables(marks: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Joint counts indexed [state, state, column, column]. First states are what is left."""
    (rows, columns, states), flat = marks.shape, marks.reshape(len(marks), -1)
    both = (flat if weights is None else flat * weights[:, None]).T @ flat
    ones, total = (
        np.diag(both).reshape(columns, states).T,
        rows if weights is None else weights.sum(),
    )
    cells = np.empty((states + 1, states + 1, columns, columns), np.float32)
    cells[1:, 1:] = both.reshape(columns, states, columns, states).transpose(1, 3, 0, 2)
    cells[1:, 0] = ones[:, :, None] - cells[1:, 1:].sum(axis=1)
    cells[0] = np.vstack([total - ones.sum(axis=0), ones])[:, None] - cells[1:].sum(axis=0)
    return cells.clip(min=1e-20)


def _spanning_tree(cells: np.ndarray) -> np.ndarray:
    """Each node's parent in the tree of greatest information; the root, node 0, is its own."""
    terms = (cells * np.log(cells)).sum(axis=(0, 1), dtype=np.float64)
    information = terms - np.diag(terms)[:, None] - np.diag(terms)
    tree = minimum_spanning_tree(np.triu(information.max() + 1.0 - information, 1))
    return np.maximum(breadth_first_order(tree, 0, directed=False)[1], 0)


def _fitted(marks: np.ndarray, weights: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """The parents, and log P(state | parent's state) indexed [parent's state, state, column]."""
    cells = _pair_tables(marks, weights)
    parent = _spanning_tree(cells)
    counts = cells[:, :, parent, np.arange(len(parent))] + alpha
    counts[:, :, 0] = np.diag(counts[:, :, 0]).copy()
    return parent, np.log(counts / counts.sum(axis=1, keepdims=True))


def _scores(marks: np.ndarray, rows: np.ndarray, weights: np.ndarray, alpha: float) -> np.ndarray:
    parent, logs = _fitted(marks, weights, alpha)
    return logs[rows[:, parent], rows, np.arange(len(parent))].sum(axis=1)


def _binary_scores(marks: np.ndarray, weights: np.ndarray, alpha: float) -> np.ndarray:
    (parent, logs), rows = _fitted(marks, weights, alpha), marks[:, :, 0]
    own, given = logs[0, 1] - logs[0, 0], logs[1, 0] - logs[0, 0]
    linear = own + np.bincount(parent, given, len(parent)).astype(np.float32)
    joint = (rows * rows[:, parent]) @ (logs[1, 1] - logs[1, 0] - own)
    return logs[0, 0].sum() + rows @ linear + joint
