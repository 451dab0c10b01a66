"""Whether two sides of a race gave the same answer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset
from samefold.data.matching import encode
from samefold.native.learners.independent import Independent

_SLACK = 0.25

Agree = Callable[[Any, Any], tuple[bool, str]]
"""Given our result and a peer's: whether they match, and a word on it."""


def close(tolerance: float, read: Callable[[Any], Any] = np.asarray) -> Agree:
    """Our numbers, as `read` gives them, equal the peer's."""

    def agree(ours: Any, theirs: Any) -> tuple[bool, str]:
        gap = float(np.abs(np.ravel(read(ours)) - np.ravel(theirs)).max())
        equal = f"equal to {tolerance:g}" if tolerance else "equal"
        return gap <= tolerance, equal if gap <= tolerance else f"off by {gap:.2g}"

    return agree


def no_worse(
    what: str, slack: float, ours: Callable[[Any], float], theirs: Callable[[Any], float] = float
) -> Agree:
    """For searches: our score is behind by at most this share of the peer's."""

    def agree(our_result: Any, their_result: Any) -> tuple[bool, str]:
        goal = theirs(their_result)
        gain = (ours(our_result) - goal) / abs(goal)
        return bool(gain >= -slack - 1e-12), f"{what} {gain:+.2%}"

    return agree


def as_much_learned(
    frame: pd.DataFrame,
    ours: Callable[[Any], float],
    theirs: Callable[[Any], float] = float,
    scored: pd.DataFrame | None = None,
) -> Agree:
    """For random starts: our mean log-likelihood has most of the peer's gain over no links.

    That gain can be a tiny share of the whole, which would let a model that learned nothing pass.
    """

    def agree(our_result: Any, their_result: Any) -> tuple[bool, str]:
        rows = frame if scored is None else scored
        schema = Dataset.from_frame(pd.concat([frame, rows])).schema
        floor = Independent().fit(encode(frame, schema)).log_prob(rows).mean()
        gain, goal = ours(our_result) - floor, theirs(their_result) - floor
        return bool(gain >= goal - _SLACK * abs(goal)), f"gains {gain:.3g} and {goal:.3g} nats"

    return agree
