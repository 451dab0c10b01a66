"""Plain NumPy versions, for what no library does. Each is what a capable user would write."""

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import logsumexp, xlogy

from samefold.data.schema import Floats
from samefold.networks.network import Parents


def tables(rows: np.ndarray, sizes: np.ndarray, parents: Parents) -> Floats:
    """Add-one tables end to end, with one `bincount` each."""
    parts = []
    for child, own in enumerate(parents):
        shape = sizes[[*own, child]]
        cells = np.ravel_multi_index(tuple(rows[:, member] for member in (*own, child)), shape)
        counts = np.bincount(cells, minlength=shape.prod()).reshape(-1, shape[-1]) + 1.0
        parts.append((counts / counts.sum(axis=1, keepdims=True)).ravel())
    return np.concatenate(parts)


def tree_weight(rows: np.ndarray, states: int) -> float:
    """The Chow-Liu tree's summed mutual information, from one float32 one-hot product."""
    marks = (rows[:, :, None] == np.arange(states)).reshape(len(rows), -1).astype(np.float32)
    joint = (marks.T @ marks).astype(np.float64) / len(rows)
    terms = xlogy(joint, joint).reshape(rows.shape[1], states, -1, states).sum(axis=(1, 3))
    information = terms - np.diag(terms)[:, None] - np.diag(terms)
    parent = _tree(information)
    return float(information[np.arange(1, len(parent)), parent[1:]].sum())


def binary_tree(rows: np.ndarray, weights: np.ndarray, alpha: float) -> np.ndarray:
    """Each row's log-probability under the weighted Chow-Liu tree of float32 0/1 rows."""
    both = (rows * weights[:, None]).T @ rows
    ones, total, columns = np.diag(both), weights.sum(), np.arange(rows.shape[1])
    cells = np.array(
        [[total - ones - ones[:, None] + both, ones - both], [ones[:, None] - both, both]]
    )
    cells = cells.clip(min=1e-20)
    terms = (cells * np.log(cells)).sum(axis=(0, 1))
    parent = _tree(terms - np.diag(terms)[:, None] - np.diag(terms))
    counts = cells[:, :, parent, columns] + alpha
    counts[:, :, 0] = total - ones[0] + alpha, ones[0] + alpha
    logs = np.log(counts / counts.sum(axis=1, keepdims=True))
    own, given = logs[0, 1] - logs[0, 0], logs[1, 0] - logs[0, 0]
    linear = own + np.bincount(parent, given, len(parent)).astype(np.float32)
    return (
        logs[0, 0].sum()
        + rows @ linear
        + (rows * rows[:, parent]) @ (logs[1, 1] - logs[1, 0] - own)
    )


def tree_mixture(rows: np.ndarray, shares: Floats, steps: int, alpha: float) -> float:
    """EM with one float32 matrix product per component. Returns the mean log-likelihood."""
    rows = rows.astype(np.float32)
    for _ in range(steps):
        scores = np.array([binary_tree(rows, own.astype(np.float32), alpha) for own in shares.T]).T
        scores += np.log(shares.mean(axis=0))
        totals = logsumexp(scores, axis=1, keepdims=True)
        shares = np.exp(scores - totals)
    return float(totals.mean())


def bagged_trees(rows: np.ndarray, k: int) -> float:
    """The mean log-likelihood of an equal mixture of bootstrap trees."""
    rng, rows = np.random.default_rng(0), rows.astype(np.float32)
    samples = (
        np.bincount(rng.integers(len(rows), size=len(rows)), minlength=len(rows)) for _ in range(k)
    )
    scores = [binary_tree(rows, sample.astype(np.float32), 1.0) for sample in samples]
    return float((logsumexp(scores, axis=0) - np.log(k)).mean())


def _tree(information: np.ndarray) -> np.ndarray:
    """Each node's parent in the maximum spanning tree; the root, node 0, is its own."""
    distances = np.triu(information.max() + 1.0 - information.astype(np.float64), 1)
    return np.maximum(
        breadth_first_order(minimum_spanning_tree(distances), 0, directed=False)[1], 0
    )
