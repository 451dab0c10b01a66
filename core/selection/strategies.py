"""Ways to propose settings. Each calls `evaluate` for the validation score of a proposal."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, Protocol

from samefold.errors import InputError

Evaluate = Callable[[dict[str, Any]], float]


class Strategy(Protocol):
    """Proposes settings until it is satisfied."""

    def explore(self, evaluate: Evaluate, seed: int) -> None:
        """Call `evaluate` on each proposal."""


@dataclass(frozen=True, init=False, repr=False)
class Grid:
    """Values of one setting to choose among: `sf.model("native.latent_class", k=sf.Grid(2, 3))`."""

    values: tuple[Any, ...]

    def __init__(self, *values: Any) -> None:
        if len(values) == 1 and isinstance(values[0], Iterable) and not isinstance(values[0], str):
            values = tuple(values[0])
        if not values:
            raise InputError("A grid needs at least one value.")
        object.__setattr__(self, "values", values)

    def __repr__(self) -> str:
        return "|".join(map(str, self.values))


@dataclass(frozen=True)
class GridSearch:
    """Every combination of the grids' values."""

    space: Mapping[str, Grid]

    def explore(self, evaluate: Evaluate, seed: int) -> None:
        for values in product(*(grid.values for grid in self.space.values())):
            evaluate(dict(zip(self.space, values, strict=True)))


@dataclass(frozen=True)
class LadderSearch:
    """Walks one setting's grid at a time, from the best settings so far, while the score rises.

    It costs the sum of the grids' sizes at most, rather than their product.

    Attributes:
        start: The first proposal; each value is in its setting's grid.
        ladders: The settings in the order they are walked. One may come twice.
        min_gain: A step counts as a rise if it gains this share of the score's size.
        patience: How many steps in one direction may fail to rise.
    """

    start: Mapping[str, Any]
    ladders: tuple[tuple[str, Grid], ...]
    min_gain: float = 1e-4
    patience: int = 1

    def explore(self, evaluate: Evaluate, seed: int) -> None:
        best = dict(self.start)
        top = evaluate(best)
        for name, grid in self.ladders:
            rung = grid.values.index(best[name])
            for values in (grid.values[rung + 1 :], grid.values[:rung][::-1]):
                misses = 0
                for value in values:
                    score = evaluate(proposal := {**best, name: value})
                    misses = 0 if score - top > self.min_gain * abs(score) else misses + 1
                    if score > top:
                        best, top = proposal, score
                    if misses >= self.patience:
                        break
                if best[name] != grid.values[rung]:
                    break
