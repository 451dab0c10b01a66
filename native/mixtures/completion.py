"""A mixture's most probable completion, by branch and bound.

No component's own best completion need be the mixture's. But the weighted sum of the components'
maxima bounds every completion of a partial row, so most branches are cut early.
"""

from collections.abc import Sequence

import numpy as np

from samefold.data.schema import Codes, Floats, Ints, Schema
from samefold.distributions.base import Distribution
from samefold.distributions.enumeration import log_sum_exp
from samefold.errors import InferenceLimitError

MAX_OPEN_BRANCHES = 2**14
_ROWS_PER_BATCH = 128
_MARGIN = 1e-10


def most_probable(
    mixture: Distribution, weights: Floats, components: Sequence[Distribution], columns: Codes
) -> Codes:
    """The exact answer for each possible row, or a refusal if one needs too many branches."""
    with np.errstate(divide="ignore"):
        log_weights = np.log(weights)[:, None]
    best = columns.copy()
    for start in range(0, columns.shape[1], _ROWS_PER_BATCH):
        batch = best[:, start : start + _ROWS_PER_BATCH]
        branches, owners = batch.copy(), np.arange(batch.shape[1])
        records = np.full(len(owners), -np.inf)
        while len(owners):
            completions = np.array([own._most_probable(branches) for own in components])
            maxima = log_weights + [
                own._log_any(rows) for own, rows in zip(components, completions, strict=True)
            ]
            guesses = completions[maxima.argmax(axis=0), :, np.arange(len(owners))].T
            scores = mixture._log_any(guesses)
            for index in np.argsort(scores, kind="stable"):
                if scores[index] > records[owners[index]]:
                    records[owners[index]], batch[:, owners[index]] = (
                        scores[index],
                        guesses[:, index],
                    )
            # Branch where the heaviest components disagree, which tightens the bound most.
            shares = np.exp(maxima - np.maximum(maxima.max(axis=0), -1e300))
            dissent = np.einsum("kr,kcr->cr", shares, completions != guesses)
            is_open = log_sum_exp(maxima, axis=0) > records[owners] + _MARGIN
            is_open &= dissent.max(axis=0) > 0
            branches, owners = _split(
                branches[:, is_open],
                owners[is_open],
                dissent.argmax(axis=0)[is_open],
                mixture.schema,
            )
    return best


def _split(branches: Codes, owners: Ints, columns: Ints, schema: Schema) -> tuple[Codes, Ints]:
    """One branch per state, other than "?", of each branch's chosen column."""
    counts = schema.cardinalities[columns]
    if counts.sum() > MAX_OPEN_BRANCHES:
        raise InferenceLimitError(
            f"The exact completion under this mixture needs over {MAX_OPEN_BRANCHES:,} branches."
        )
    children, places = branches.repeat(counts, axis=1), np.arange(counts.sum())
    states = places - (counts.cumsum() - counts).repeat(counts)
    children[columns.repeat(counts), places] = states
    real = states != schema.missing_codes[columns].repeat(counts)
    return children[:, real], owners.repeat(counts)[real]
