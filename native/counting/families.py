"""Networks as flat arrays: counting their tables, scoring rows and drawing rows."""

from collections.abc import Sequence
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samefold.data.dataset import Dataset
from samefold.data.schema import Codes, Floats, Ints, Schema
from samefold.limits import require_cells
from samefold.native.kernels.jit import inline, kernel
from samefold.networks.network import Network, Parents, network_from_cells, table_shapes
from samefold.parallel import over_ranges

_ROWS_PER_BLOCK = 2048
_FEWER_CELLS = "Lower `order` or `max_parents`, or use fewer `bins`."


class Families(NamedTuple):
    """Each column with its parents, and the place of its table in one flat array.

    Attributes:
        members: For each column in turn, its parents and then itself.
        first_member: Column c's are `members[first_member[c]:first_member[c + 1]]`.
        first_cell: Likewise for the cells of its table.
        cardinalities: The number of states of each column.
    """

    members: Ints
    first_member: Ints
    first_cell: Ints
    cardinalities: Ints


def families_of(schema: Schema, parents: Parents) -> Families:
    """The flat form of a graph, or a refusal if its tables are too large."""
    cells = [prod(shape) for shape in table_shapes(schema, parents)]
    require_cells(sum(cells), _FEWER_CELLS)
    members = chain.from_iterable((*own, child) for child, own in enumerate(parents))
    return Families(
        np.fromiter(members, dtype=np.int64),
        np.cumsum([0, *(len(own) + 1 for own in parents)]),
        np.cumsum([0, *cells]),
        schema.cardinalities.copy(),
    )


def flat_tables(tables: Sequence[Floats]) -> Floats:
    """Tables end to end, as `Families.first_cell` expects them."""
    return np.concatenate([table.ravel() for table in tables], dtype=np.float64)


def count_cells(families: Families, columns: Codes) -> Floats:
    """The flat counts of every table cell."""
    counts = np.zeros(families.first_cell[-1])
    over_ranges(
        lambda start, stop: _count(families, columns, start, stop, _scratch(), counts),
        len(columns),
        work=3 * columns.size,
    )
    return counts


def network_from_counts(
    schema: Schema, parents: Parents, families: Families, counts: Floats, alpha: float
) -> Network:
    """Smoothed tables from flat counts. A parent configuration with no count is uniform."""
    cells = counts + alpha
    normalise(families, cells)
    return network_from_cells(schema, parents, cells)


def fit_tables(data: Dataset, parents: Parents, alpha: float) -> Network:
    """The network with this graph and the tables that complete `data` gives it."""
    families = families_of(data.schema, parents)
    counts = count_cells(families, data.columns)
    return network_from_counts(data.schema, parents, families, counts, alpha)


def sum_cells(families: Families, cells: Floats, columns: Codes) -> Floats:
    """For each row, the sum over tables of the cell that it falls in; shape (rows,)."""
    out = np.zeros(columns.shape[1])
    over_ranges(
        lambda start, stop: _sum(families, cells, columns, start, stop, _scratch(), out),
        len(out),
        work=2 * columns.size,
    )
    return out


def draw_rows(
    families: Families,
    cells: Floats,
    order: Sequence[int],
    fixed: Codes,
    rows: int,
    rng: np.random.Generator,
) -> Codes:
    """Rows drawn parents first from flat tables, but for columns whose `fixed` code is not -1."""
    columns = np.zeros((len(order), rows), dtype=np.int16)
    uniforms, scratch = np.empty(rows), _scratch()
    for child in order:
        if fixed[child] >= 0:
            columns[child] = fixed[child]
        else:
            _draw(families, cells, child, rng.random(out=uniforms), scratch, columns)
    return columns


def _scratch() -> NDArray[np.uint32]:
    return np.empty(_ROWS_PER_BLOCK, dtype=np.uint32)


@inline
def _locate(
    families: Families, child: int, columns: Codes, start: int, cell: NDArray[np.uint32]
) -> None:
    """The position within `child`'s table of each row from `start`."""
    for row in range(len(cell)):
        cell[row] = 0
    for index in range(families.first_member[child], families.first_member[child + 1]):
        member = families.members[index]
        codes, states = columns[member, start:], np.uint32(families.cardinalities[member])
        for row in range(len(cell)):
            cell[row] = cell[row] * states + np.uint32(codes[row])


@kernel
def _count(
    families: Families,
    columns: Codes,
    first_child: int,
    last_child: int,
    scratch: NDArray[np.uint32],
    counts: Floats,
) -> None:
    for start in range(0, columns.shape[1], len(scratch)):
        cell = scratch[: columns.shape[1] - start]
        for child in range(first_child, last_child):
            _locate(families, child, columns, start, cell)
            table = counts[families.first_cell[child] : families.first_cell[child + 1]]
            if len(table) <= 32:
                # Vector comparisons beat increments that wait on each other in a small table.
                for position in range(len(table)):
                    matches = np.int32(0)
                    for row in range(len(cell)):
                        matches = np.int32(matches + (cell[row] == np.uint32(position)))
                    table[position] += matches
            else:
                for row in range(len(cell)):
                    table[cell[row]] += 1.0


@kernel
def normalise(families: Families, cells: Floats) -> None:
    """Turn flat counts into conditional probabilities, in place."""
    for child in range(len(families.cardinalities)):
        states = families.cardinalities[child]
        for start in range(families.first_cell[child], families.first_cell[child + 1], states):
            total = 0.0
            for cell in range(start, start + states):
                total += cells[cell]
            for cell in range(start, start + states):
                cells[cell] = cells[cell] / total if total > 0 else 1 / states


@kernel
def _sum(
    families: Families,
    cells: Floats,
    columns: Codes,
    first_row: int,
    last_row: int,
    scratch: NDArray[np.uint32],
    out: Floats,
) -> None:
    for start in range(first_row, last_row, len(scratch)):
        cell, sums = scratch[: last_row - start], out[start:]
        for child in range(len(columns)):
            _locate(families, child, columns, start, cell)
            table = cells[families.first_cell[child] :]
            for row in range(len(cell)):
                sums[row] += table[cell[row]]


@kernel
def _draw(
    families: Families,
    cells: Floats,
    child: int,
    uniforms: Floats,
    scratch: NDArray[np.uint32],
    columns: Codes,
) -> None:
    """The child's codes are still 0, so `_locate` finds the start of each row's distribution."""
    for start in range(0, columns.shape[1], len(scratch)):
        cell = scratch[: columns.shape[1] - start]
        _locate(families, child, columns, start, cell)
        codes, left = columns[child, start:], uniforms[start:]
        for state in range(families.cardinalities[child] - 1):
            table = cells[families.first_cell[child] + state :]
            for row in range(len(cell)):
                left[row] -= table[cell[row]]
                codes[row] += left[row] >= 0
