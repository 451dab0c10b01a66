"""Summing or integrating any fitted model over some columns, with the rest of each row held fixed.

That gives the conditional of a model that has only `log_prob`, and the mass of a conditional one.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset
from samefold.data.schema import Floats
from samefold.errors import ImpossibleEvidenceError, UnsupportedError
from samefold.experiments.harness.densities import Density, LogProb, with_numbers
from samefold.numerics import joint_states, log_sum_exp

# Rules of thumb. Larger batches make fewer calls and take more memory. The nodes of an integral
# lie from the first to the second distance from the row's own value, in standard deviations.
_CELLS_PER_BATCH = 2**22
_NEAREST_NODE, _FARTHEST_NODE = 1e-4, 50.0
_NODE_COUNTS = 129, 513, 2049
_SETTLED_NATS = 0.01
_MOST_ATOMS = 8


def state_scores(
    log_prob: LogProb, rows: Dataset, names: Sequence[Hashable], states: np.ndarray | None = None
) -> Floats:
    """Each row's score under every joint state of these columns, shape (rows, joint states).

    `states` may list only some of them, as codes of shape (columns, joint states).
    """
    positions = [rows.schema.position(name) for name in names]
    states = joint_states(rows.schema.cardinalities[positions]) if states is None else states
    scores = []
    for _, copies in _repeated(rows, states.shape[1]):
        columns = copies.columns.copy()
        columns[positions] = np.tile(states, len(copies) // states.shape[1])
        # A real column's own number would give its true bin away.
        hidden = {name: np.full(len(copies), np.nan) for name in names if name in rows.measurements}
        measurements = {**copies.measurements, **hidden}
        scores.append(log_prob(copies.with_fields(columns=columns, measurements=measurements)))
    return np.concatenate(scores).astype(np.float64).reshape(len(rows), -1)


class Integral(NamedTuple):
    """Each row's density along one real column.

    Attributes:
        log_totals: The log of its integral.
        means: The column's mean under it.
        below: Its share that lies below the row's own value.
        above: Its share that lies above.
        negative: Its share that lies below 0.
    """

    log_totals: Floats
    means: Floats
    below: Floats
    above: Floats
    negative: Floats


def integrate(density: Density, rows: Dataset, name: Hashable) -> Integral:
    """Integrate each row's density over one real column, or sum it over a counted one.

    The nodes are x + s sinh(u) for evenly spaced u, where x is the row's own value. They are dense
    near x, where the conditional is expected, however narrow it is. For counts they are rounded,
    and so take in every number near x. Any atoms are nodes too, as wide as the resolution.
    """
    rounding, atoms = density.roundings[name], density.atoms.get(name, np.empty(0))
    if len(atoms) > _MOST_ATOMS:
        raise UnsupportedError(f"Its point masses in {name!r} differ from row to row.")
    own = rows.measurements[name]
    own = np.where(np.isnan(own), rounding.values[len(rounding.values) // 2], own)[:, None]
    step = _NEAREST_NODE * (float(rounding.values.std()) or 1.0)
    reach = np.arcsinh(_FARTHEST_NODE / _NEAREST_NODE)
    for count in _NODE_COUNTS:
        nodes, spacing = np.linspace(-reach, reach, count, retstep=True)
        offsets, widths = step * np.sinh(nodes), step * np.cosh(nodes) * spacing
        # The error is judged by a rule with every other node.
        coarse = np.where(np.arange(count) % 2, 0, 2 * widths)
        if name in density.counted:
            widths = np.gradient(offsets := np.unique(offsets.round()))
            is_kept, coarse = (widths == 1) | (np.arange(len(widths)) % 2 == 0), 0 * widths
            coarse[is_kept] = np.gradient(offsets[is_kept])
        values = np.hstack([own + offsets, np.tile(atoms, (len(own), 1))])
        widths, coarse = (
            np.append(w, [rounding.resolution] * len(atoms)) for w in (widths, coarse)
        )
        scores = _node_scores(density.log_prob, rows, name, values)
        with np.errstate(all="ignore"):
            log_totals = log_sum_exp(scores + np.log(widths), axis=1)
            errors = np.abs(log_totals - log_sum_exp(scores + np.log(coarse), axis=1))
            shares = np.exp(scores - log_totals[:, None]) * widths
        if np.where(log_totals == -np.inf, 0, errors).mean() < _SETTLED_NATS:
            factors = values, values < own, values > own, values < 0
            return Integral(log_totals, *(np.nansum(shares * one, axis=1) for one in factors))
    raise UnsupportedError(f"Its density is too rough to integrate over {name!r}.")


def _node_scores(log_prob: LogProb, rows: Dataset, name: Hashable, values: Floats) -> Floats:
    """Each row's score with each of its values in one column; both have shape (rows, nodes)."""
    scores, start = np.empty(values.shape), 0
    for count, copies in _repeated(rows, values.shape[1]):
        batch, start = slice(start, start + count), start + count
        moved = with_numbers(copies, {name: values[batch].ravel()})
        scores[batch] = log_prob(moved).reshape(count, -1)
    return scores


def _repeated(rows: Dataset, times: int) -> Iterator[tuple[int, Dataset]]:
    """Batches of the rows, each row `times` over, with the number of rows in each batch."""
    size = max(1, _CELLS_PER_BATCH // (times * len(rows.schema)))
    for start in range(0, len(rows), size):
        batch = np.arange(start, min(start + size, len(rows)))
        yield len(batch), rows.take(batch.repeat(times))


@dataclass(frozen=True)
class Predictor:
    """Predicts a categorical column by scoring each of its states."""

    log_prob: LogProb

    def predict_proba(self, data: Dataset, target: Hashable) -> pd.DataFrame:
        """P(target | each row's other cells), with a column per state."""
        scores = state_scores(self.log_prob, data, [target])
        if not np.isfinite(totals := log_sum_exp(scores, axis=1)).all():
            raise ImpossibleEvidenceError("No state of the target is possible.")
        return pd.DataFrame(np.exp(scores - totals[:, None]))
