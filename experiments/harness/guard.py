"""Catching scores that are not a distribution's, before they are ranked."""

from math import log, prod
from typing import Any

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.distinct import distinct_rows
from samefold.data.schema import Floats
from samefold.data.sequences import Sequences
from samefold.distributions.enumeration import joint_states, log_sum_exp
from samefold.errors import UnsupportedError
from samefold.experiments.harness.job import Rows

TOLERANCE = 1e-4
"""Room for a model that works in float32."""

_ENUMERATED_BUILT_IN, _ENUMERATED_OTHER = 2**10, 2**17
_SAMPLES = 4000
_FALSE_ALARM = 1e-9


def score_fault(scores: Any, rows: int) -> str | None:
    """What is wrong with the result of `log_prob`, if anything is."""
    if np.shape(scores) != (rows,):
        return f"log_prob returned shape {np.shape(scores)} for {rows:,} rows."
    if (count := int(np.isnan(scores).sum())) > 0:
        return f"log_prob is NaN for {count:,} of {rows:,} rows."
    if rows and np.max(scores) > TOLERANCE:
        return f"log_prob reaches {np.max(scores):.4g}, which is a probability above 1."
    return None


def mass_fault(
    fitted: Any, train: Rows, test: Rows, scores: Floats, *, built_in: bool
) -> str | None:
    """Evidence that a model's probabilities do not sum to one, if there is any.

    A small space is enumerated. In a large one, a user's model must not already pass one on the
    distinct held-out rows, and is also put to an importance-sampling test.
    """
    sizes = train.schema.cardinalities
    most = _ENUMERATED_BUILT_IN if built_in else _ENUMERATED_OTHER
    if isinstance(train, Dataset) and prod(sizes.tolist()) <= most:
        everything = Dataset(train.schema, joint_states(sizes))
        total = float(np.exp(log_sum_exp(_scores(fitted, everything), axis=0)))
        if not abs(total - 1) <= TOLERANCE:
            return f"Its probabilities sum to {total:.6g} over all {len(everything):,} rows, not 1."
        return None
    if built_in:
        return None
    least = float(np.exp(scores[_exclusive(test)]).sum())
    if isinstance(train, Dataset):
        least = max(least, _sampled_lower_bound(fitted, train))
    if least > 1 + TOLERANCE:
        return f"Its probabilities sum to at least {least:.4g}, not 1."
    return None


def _exclusive(rows: Rows) -> list[int]:
    """Positions of rows of which no two can both be true: distinct, and with no unobserved cell."""
    if isinstance(rows, Sequences):
        return list({tuple(own): position for position, own in enumerate(rows)}.values())
    first = np.unique(distinct_rows(rows.columns).which, return_index=True)[1]
    return first[rows.columns[:, first].min(axis=0) >= 0].tolist()


def _sampled_lower_bound(fitted: Any, train: Dataset) -> float:
    """A bound that a right model passes by chance less than once in a hundred million runs.

    Capped importance weights have a mean of at most the total mass, so the empirical Bernstein
    inequality (Maurer and Pontil, 2009) applies to them.
    """
    from samefold.native.learners.chow_liu import ChowLiu
    from samefold.native.learners.independent import Independent

    bounds, confidence = [0.0], log(2 / _FALSE_ALARM)
    for learner in (Independent(), ChowLiu()):
        try:
            proposal = learner.fit(train)
        except UnsupportedError:
            continue
        rows = Dataset.from_frame(proposal.sample(_SAMPLES))
        log_weights = _scores(fitted, rows) - proposal.log_prob(rows)
        for cap in (2.5, 5.0, 20.0):
            weights = np.exp(np.minimum(log_weights, log(cap)))
            spread = np.sqrt(2 * weights.var(ddof=1) * confidence / _SAMPLES)
            bounds.append(weights.mean() - spread - 7 * cap * confidence / (3 * (_SAMPLES - 1)))
    return float(np.nanmax(bounds))


def _scores(fitted: Any, rows: Dataset) -> Floats:
    return np.array(fitted.log_prob(rows), dtype=np.float64)
