"""Ranges of settings, and random search over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import exp, floor, isfinite, log
from typing import Any

import numpy as np

from samefold.errors import InputError
from samefold.selection.strategies import Evaluate, Grid


@dataclass(frozen=True)
class Range:
    """From `low` to `high`: whole numbers if both ends are ints, on a log scale if `log`."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not (isfinite(self.low) and isfinite(self.high) and self.low < self.high):
            raise InputError(f"A range needs finite ends with low < high; got {self}.")
        if self.log and self.low <= 0:
            raise InputError(f"A log-scaled range must start above 0; got {self}.")

    @property
    def is_whole(self) -> bool:
        """Whether it holds only whole numbers."""
        return isinstance(self.low, int) and isinstance(self.high, int)

    def value(self, unit: float) -> float:
        """The value at a position from 0 to 1."""
        low, high = self._ends()
        value = exp(low + unit * (high - low)) if self.log else low + unit * (high - low)
        value = floor(value + 0.5) if self.is_whole else float(f"{value:.4g}")
        return min(max(value, self.low), self.high)

    def position(self, value: float) -> float:
        """The position of a value, from 0 to 1."""
        low, high = self._ends()
        return ((log(value) if self.log else value) - low) / (high - low)

    def _ends(self) -> tuple[float, float]:
        # Half a step either side gives the end values of a whole range their full share.
        low, high = self.low - self.is_whole / 2, self.high + self.is_whole / 2
        return (log(low), log(high)) if self.log else (low, high)


Space = Mapping[str, Range | Grid]


def settings_at(space: Space, units: Sequence[float] | np.ndarray) -> dict[str, Any]:
    """The settings at a point of the unit cube."""
    return {
        name: own.value(float(unit))
        if isinstance(own, Range)
        else own.values[min(int(unit * len(own.values)), len(own.values) - 1)]
        for (name, own), unit in zip(space.items(), units, strict=True)
    }


@dataclass(frozen=True)
class RandomSearch:
    """Independent uniform proposals."""

    space: Space
    budget: int

    def explore(self, evaluate: Evaluate, seed: int) -> None:
        for units in np.random.default_rng(seed).random((self.budget, len(self.space))):
            evaluate(settings_at(self.space, units))
