"""Conditional probabilities between items, by counting."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from samefold.data.dataset import Dataset
from samefold.native.classifiers.full_joint import FullJoint


def bayes_theorem(data: Dataset, a: Hashable, b: Hashable) -> pd.DataFrame:
    """P(a), P(b), P(b | a), and P(a | b) both by the theorem and by counting."""
    pair = data.select([a, b])
    joint, (has_a, has_b) = FullJoint(alpha=0).fit(pair), pair.columns.astype(bool)
    p_a, p_b, b_given_a = joint.query(a)[1], joint.query(b)[1], joint.query(b, {a: 1})[1]
    rows, with_a, with_b, both = len(data), has_a.sum(), has_b.sum(), (has_a & has_b).sum()
    lines = [
        (f"P({a})", p_a, f"{with_a}/{rows}"),
        (f"P({b})", p_b, f"{with_b}/{rows}"),
        (f"P({b} | {a})", b_given_a, f"{both}/{with_a}"),
        (f"P({a} | {b}) by Bayes' theorem", b_given_a * p_a / p_b, ""),
        (f"P({a} | {b}) by counting", both / with_b, f"{both}/{with_b}"),
    ]
    return pd.DataFrame(lines, columns=["quantity", "probability", "count"])


def conditional_table(data: Dataset, alpha: float = 0.0) -> pd.DataFrame:
    """P(column | row): among the sets with the row's item, the share with the column's."""
    present = data.codes.astype(np.float64)
    both, names = present.T @ present, list(data.schema.names)
    with np.errstate(invalid="ignore"):
        shares = (both + alpha) / (np.diag(both)[:, None] + 2 * alpha)
    return pd.DataFrame(shares, pd.Index(names, name="given"), names)


def binary_kl(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """KL between two yes-or-no distributions in nats: absence counts as well as presence."""
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)
