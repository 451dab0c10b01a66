"""Counts, tables and information."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, product
from math import log

Row = tuple[int, ...]
Graph = Sequence[tuple[int, ...]]


class Sample:
    """Complete rows."""

    def __init__(self, rows: Sequence[Sequence[int]], sizes: Sequence[int]) -> None:
        self.rows, self.sizes = [tuple(row) for row in rows], list(sizes)
        self._counts: dict[tuple[int, ...], Counter[Row]] = {}

    @cached_property
    def _columns(self) -> list[Row]:
        return list(zip(*self.rows, strict=True))

    def counts(self, columns: Sequence[int]) -> Counter[Row]:
        """How often each combination of some columns' codes occurs."""
        if (key := tuple(columns)) not in self._counts:
            picked = [self._columns[column] for column in key]
            self._counts[key] = Counter(zip(*picked, strict=True) if key else [()] * len(self.rows))
        return self._counts[key]

    def states(self, columns: Sequence[int]) -> list[Row]:
        """Every combination of some columns' codes, the last varying fastest."""
        return list(product(*(range(self.sizes[column]) for column in columns)))

    def conditional(self, child: int, parents: Sequence[int], cell: Row, alpha: float) -> float:
        """P(child = cell[-1] | parents = cell[:-1]) with a pseudo-count per cell."""
        total = self.counts(parents)[cell[:-1]] + alpha * self.sizes[child]
        count = self.counts((*parents, child))[cell] + alpha
        return count / total if total else 1 / self.sizes[child]

    def tables(self, graph: Graph, alpha: float) -> list[float]:
        """Every table of a graph, end to end."""
        return [
            self.conditional(child, parents, cell, alpha)
            for child, parents in enumerate(graph)
            for cell in self.states((*parents, child))
        ]

    def probability(self, graph: Graph, row: Row, alpha: float) -> float:
        """The probability of one row under a graph fitted to this sample."""
        result = 1.0
        for child, parents in enumerate(graph):
            cell = tuple(row[member] for member in (*parents, child))
            result *= self.conditional(child, parents, cell, alpha)
        return result

    def log_likelihood(self, child: int, parents: Sequence[int]) -> float:
        """A family's maximum log-likelihood."""
        margins, cells = self.counts(parents), self.counts((*parents, child))
        return sum(count * log(count / margins[cell[:-1]]) for cell, count in cells.items())

    def mutual_information(self, one: int, other: int) -> float:
        """In nats."""
        n, left, right = len(self.rows), self.counts((one,)), self.counts((other,))
        return sum(
            count / n * log(count * n / (left[(a,)] * right[(b,)]))
            for (a, b), count in self.counts((one, other)).items()
        )

    def best_tree_weight(self) -> float:
        """The summed mutual information of a maximum spanning tree, by Kruskal's method."""
        pairs = combinations(range(len(self.sizes)), 2)
        edges = sorted(((self.mutual_information(a, b), a, b) for a, b in pairs), reverse=True)
        part, total = list(range(len(self.sizes))), 0.0
        for weight, a, b in edges:
            if part[a] != part[b]:
                part = [part[a] if own == part[b] else own for own in part]
                total += weight
        return total

    def query(self, graph: Graph, target: int, given: dict[int, int], alpha: float) -> list[float]:
        """P(target | given), by adding up the probability of every row."""
        sums = [0.0] * self.sizes[target]
        choices = [[given[c]] if c in given else range(size) for c, size in enumerate(self.sizes)]
        for row in product(*choices):
            sums[row[target]] += self.probability(graph, row, alpha)
        return [value / sum(sums) for value in sums]
