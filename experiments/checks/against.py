"""Whether a model matches a trusted one, and if not, what the difference suggests."""

from dataclasses import replace
from math import log
from typing import Any

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.schema import Floats
from samefold.experiments.checks.cases import close_calls, drawn
from samefold.experiments.checks.finding import Finding, Grade
from samefold.experiments.checks.properties import Subject, is_independent
from samefold.experiments.metrics.statistics import difference
from samefold.native.learners.independent import Independent
from samefold.protocol import Model
from samefold.selection.choose import fit_with

_SAME_NATS, _SMALL_SHARE_OF_GAIN = 1e-4, 0.02


def generated_tables(trusted: Model, seed: int) -> dict[str, Dataset]:
    """The tables to compare on. Close calls would only send a local search another way."""
    tables = {
        "binary data": drawn((2,) * 7, 2000, seed),
        "mixed state counts": drawn((3, 2, 4, 2, 3), 2000, seed),
    }
    if _has_one_optimum(trusted):
        tables["close calls"] = close_calls(seed)
    return tables


def matches(model: Model, trusted: Model, data: Dataset, seed: int) -> Finding:
    """Compare the two models' scores of their training rows."""
    ours, theirs = (_training_scores(own, data, seed) for own in (model, trusted))
    if ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=0, atol=_SAME_NATS):
        return Finding(Grade.AGREES)
    gap, alone = difference(ours, theirs), _training_scores(Independent(), data, seed).mean()
    gain = theirs.mean() - alone
    is_small = gap.is_tie or abs(gap.mean) <= _SMALL_SHARE_OF_GAIN * abs(gain)
    scores = f"Its training log-likelihood is {ours.mean():.6f} against {theirs.mean():.6f}"
    if is_small and (not _has_one_optimum(trusted) or abs(gap.mean) <= _leeway(trusted, data)):
        return Finding(Grade.EQUIVALENT, f"{scores}: a tie, though not the same on every row.")
    if is_small:
        cause = "the gap is small, but more than another root explains. Is the smoothing the same, "
        cause += "and are links weighed by the mutual information of raw counts?"
    elif np.allclose(ours * log(2), theirs, rtol=0.01):
        cause = "it is in bits, where nats are expected."
    elif gap.mean > 0:
        cause = "it is a richer model, drops a term, or is not normalised."
    elif _has_no_links(model) and not _has_no_links(trusted):
        cause = "it treats the columns as independent. Is each cell mixed apart?"
    elif gain > 0 and 0 <= (share := (ours.mean() - alone) / gain) < 1:
        cause = (
            f"it gets {share:.0%} of the gain over independent columns. Does its search weigh "
            "links wrongly, or keep the weakest, as a minimum spanning tree does?"
        )
    else:
        cause = "it is worse than independent columns."
    return Finding(Grade.FAILS, f"{scores}: {cause}")


def _training_scores(model: Model, data: Dataset, seed: int) -> Floats:
    return np.asarray(fit_with(model, data, None, seed).log_prob(data), dtype=np.float64)


def _has_no_links(model: Model) -> bool:
    return is_independent(Subject(model, drawn((3, 3, 3, 3), 400)).joint)


def _has_one_optimum(model: Model) -> bool:
    return bool(getattr(model, "has_one_optimum", False)) and hasattr(model, "alpha")


def _leeway(trusted: Any, data: Dataset) -> float:
    """Equally good graphs differ only in what smoothing costs them, so by less than that cost."""
    smoothed, raw = (_training_scores(own, data, 0) for own in (trusted, replace(trusted, alpha=0)))
    return max(1e-7, float(raw.mean() - smoothed.mean()))
