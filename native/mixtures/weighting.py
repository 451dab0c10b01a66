"""Mixing weights for components that are already fitted."""

from typing import NamedTuple

import numpy as np

from samefold.data.schema import Floats
from samefold.native.mixtures.em import Schedule, expect, run_em

_SCHEDULE = Schedule(max_iter=500, tol=1e-8)


class _Scored(NamedTuple):
    values: Floats
    counts: Floats


class _Fixed:
    """The family with nothing to learn."""

    def maximise(self, shares: Floats) -> None:
        return None

    def scores(self, parameters: None, rows: _Scored) -> Floats:
        return rows.values.copy()


def stacking_weights(scores: Floats, counts: Floats | None = None) -> Floats:
    """The weights of greatest likelihood, by EM, given log P(row | component) as (rows, k).

    `counts` says how often each row occurs. One further row is shared equally, so that no
    weight is 0 and no component's support is lost.
    """
    counts = np.ones(len(scores)) if counts is None else counts
    rows, k = _Scored(np.ascontiguousarray(np.maximum(scores, -1e200)), counts), scores.shape[1]
    shares = rows.values.copy()
    expect(shares, np.full(k, 1 / k), counts)
    weights = run_em(_Fixed(), rows, None, shares, _SCHEDULE).weights
    return (weights * counts.sum() + 1 / k) / (counts.sum() + 1)
