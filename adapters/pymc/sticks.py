"""Dirichlet distributions as broken sticks, which NUTS crosses in a few steps.

State i takes a Beta share of what the earlier states left. Given the classes, those shares are
independent in the posterior too. PyMC's own simplex transform ties every state to the rarest one,
so that on a table with empty cells each draw takes the longest trajectory allowed.
"""

import numpy as np

from samefold.data.schema import Codes, Floats, Ints
from samefold.posterior.draws import safe_log


class Sticks:
    """Several distributions with their states end to end. All but each last state have a break."""

    def __init__(self, sizes: Ints) -> None:
        self._bounds, self._break_bounds = sizes.cumsum()[:-1], (sizes - 1).cumsum()[:-1]
        self._owner = np.repeat(np.arange(len(sizes)), sizes - 1)
        self._state = np.concatenate([np.arange(size - 1) for size in sizes])
        self.states_after = sizes[self._owner] - 1 - self._state
        """A break's prior is Beta(alpha, alpha times this)."""

    def __len__(self) -> int:
        return len(self._owner)

    def indicators(self, columns: Codes) -> Floats:
        """The breaks that each row takes, then those that it passes; shape (2 breaks, rows)."""
        codes, state = columns[self._owner], self._state[:, None]
        return np.vstack([codes == state, codes > state]).astype(np.float64)

    def logits(self, probabilities: Floats) -> Floats:
        """The log odds of each break, along the last axis."""
        parts = np.split(probabilities, self._bounds, axis=-1)
        odds = (
            safe_log(own[..., :-1]) - safe_log(own[..., :0:-1].cumsum(axis=-1)[..., ::-1])
            for own in parts
        )
        return np.concatenate(list(odds), axis=-1)

    def probabilities(self, shares: Floats) -> Floats:
        """The distributions that these shares break off, along the last axis."""
        whole, parts = np.ones((*shares.shape[:-1], 1)), []
        for own in np.split(shares, self._break_bounds, axis=-1):
            left = np.concatenate([whole, 1 - own], axis=-1).cumprod(axis=-1)
            parts.append(left * np.concatenate([own, whole], axis=-1))
        return np.concatenate(parts, axis=-1)
