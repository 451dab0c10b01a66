"""Scoring a categorical family together with all those one parent away, in one pass over the rows.

The words *feature*, *reference* and *line* are defined in `counting.indicators`.
"""

from typing import NamedTuple

import numpy as np

from samefold.data.schema import Floats, Ints
from samefold.native.counting.indicators import fill_references
from samefold.native.kernels.jit import int64, kernel, spliced
from samefold.native.search.cells import (
    MAX_FAMILY_CELLS,
    Partition,
    Table,
    count_masked,
    count_sorted,
    empty_partition,
    sort_if_cheaper,
    sum_sorted,
)
from samefold.native.search.graph import Constraints
from samefold.native.search.scores import (
    BDEU,
    K2,
    Criterion,
    cell_term,
    criterion_of,
    likelihood_term,
    margin_term,
    table_score,
)
from samefold.settings import ScoreName


class TableProblem(NamedTuple):
    """The rows, the score and the constraints that define a search. Threads share it."""

    table: Table
    criterion: Criterion
    constraints: Constraints

    def tolerance(self) -> float:
        """Scores closer than this are tied. Like their rounding error, it grows with the rows.

        The two factors are rules of thumb, meant to stay far above that error.
        """
        return 1e-8 + 1e-11 * self.table.size

    def pass_cost(self, rows: float | None = None) -> float:
        """Roughly the cycles that `score_tables` takes for a small family.

        Each line costs a cycle per word of 64 rows, and by a rule of thumb 40 more for its terms.
        `rows` replaces the table's number of rows.
        """
        indicators = self.table.indicators
        words = -(-(indicators.rows if rows is None else rows) // 64)
        return len(indicators.bits) * (words + 40.0)

    def new_workspace(self) -> "Workspace":
        """Scratch space for one thread."""
        return _empty_workspace(self)


class Workspace(NamedTuple):
    """One thread's scratch space for scoring a family.

    The last five arrays have an item for each line, that is, for each state of each column.

    Attributes:
        partition: The rows, divided among the cells of the family's table.
        members: The parents, then the child.
        family_counts: The family's table of counts, flat, with the child on the last axis.
        in_cell: How many rows of the current cell have the line's state.
        in_configuration: The same for the current configuration of the parents.
        uncounted: The same for all the cells not yet visited.
        terms: The line's part of the score that the family would have with its column as a parent.
        cardinalities: The number of states of the line's column.
    """

    partition: Partition
    members: Ints
    family_counts: np.ndarray
    in_cell: np.ndarray
    in_configuration: np.ndarray
    uncounted: np.ndarray
    terms: Floats
    cardinalities: Ints


def new_problem(
    table: Table, score: ScoreName, ess: float, constraints: Constraints
) -> TableProblem:
    """The problem of maximising a named score."""
    most_states = int(table.indicators.layout.cardinalities.max())
    return TableProblem(table, criterion_of(score, ess, table.size, most_states), constraints)


def _empty_workspace(problem: TableProblem) -> Workspace:
    layout = problem.table.indicators.layout
    lines = len(layout.owner) + len(layout.reference)
    is_weighted = len(problem.table.frequencies) > 0
    count_type = np.float64 if is_weighted else np.int32
    # These are padded, since `count_sorted` writes 64 counts at a time.
    in_cell, in_configuration, uncounted = np.zeros((3, lines + 64), dtype=count_type)
    return Workspace(
        partition=empty_partition(problem.table),
        members=np.empty(problem.constraints.max_parents + 1, dtype=np.int64),
        family_counts=np.empty(MAX_FAMILY_CELLS, dtype=np.float64 if is_weighted else np.int64),
        in_cell=in_cell,
        in_configuration=in_configuration,
        uncounted=uncounted,
        terms=np.empty(lines),
        cardinalities=np.concatenate([layout.cardinalities[layout.owner], layout.cardinalities]),
    )


@kernel
def score_tables(
    problem: TableProblem, space: Workspace, child: int, parents: Ints, out: Floats
) -> None:
    """Fill `out` as `score_neighbours` describes."""
    criterion, constraints = problem.criterion, problem.constraints
    layout = problem.table.indicators.layout
    states, features = layout.cardinalities[child], len(layout.owner)
    members, configurations = space.members[: len(parents) + 1], 1
    for index in range(len(parents)):
        members[index] = parents[index]
        configurations *= layout.cardinalities[parents[index]]
    members[len(parents)] = child
    family_counts = space.family_counts[: configurations * states]
    _sum_terms(problem, space, members, family_counts)

    # Adding a parent: the terms of its reference and its features, less the penalty. This also
    # fills the places of the child and its parents, which are overwritten below.
    for column in range(len(out)):
        out[column] = space.terms[features + column]
    for feature in range(features):
        out[layout.owner[feature]] += space.terms[feature]
    for column in range(len(out)):
        new_configurations = configurations * layout.cardinalities[column]
        fits = new_configurations * states <= MAX_FAMILY_CELLS
        if len(parents) < constraints.max_parents and fits and constraints.allowed[child, column]:
            out[column] -= criterion.penalty * new_configurations * (states - 1)
        else:
            out[column] = -np.inf

    # The family itself, and removing a parent: these need only the family's table.
    stride = states
    out[child] = table_score(criterion, family_counts, states, stride, int64(1))
    for index in range(len(parents) - 1, -1, -1):
        parent = parents[index]
        parent_states = layout.cardinalities[parent]
        if constraints.required[child, parent]:
            out[parent] = -np.inf
        else:
            out[parent] = table_score(criterion, family_counts, states, stride, parent_states)
        stride *= parent_states


@spliced
def _sum_terms(
    problem: TableProblem, space: Workspace, members: Ints, family_counts: np.ndarray
) -> None:
    """Fill `family_counts` with the family's table, and `space.terms` with each line's terms.

    Let n[j, k, l] count the rows with parent configuration j, child state k and line l's state:

        terms[l] = sum over j, k of cell_term(n[j, k, l]) - sum over j of margin_term(n[j, :, l])

    where `:` sums over k. Summed over the lines of a column, this is the score before its penalty
    of the family with that column as a further parent. Only one cell of n is held at a time.
    """
    table, criterion, partition = problem.table, problem.criterion, space.partition
    layout, terms, lines = table.indicators.layout, space.terms, len(space.terms)
    features, states = len(layout.owner), layout.cardinalities[members[-1]]
    in_cell, in_configuration, uncounted = space.in_cell, space.in_configuration, space.uncounted
    configurations, rows_left = len(family_counts) // states, table.size
    for line in range(lines):
        terms[line], in_configuration[line], uncounted[line] = 0.0, 0, table.totals[line]
    reference_cell = 0
    for member in members:
        reference_cell = reference_cell * layout.cardinalities[member] + layout.reference[member]
    is_sorted = sort_if_cheaper(table, members, len(family_counts), partition)

    # Both loops start just after the reference cell, where every member is at its reference, and
    # wrap round. That cell thus comes last, and its counts are whatever is still uncounted.
    for configuration_offset in range(1, configurations + 1):
        first_cell = (reference_cell // states + configuration_offset) % configurations * states
        configuration_size = 0
        for state_offset in range(1, states + 1):
            cell = first_cell + (reference_cell + state_offset) % states
            if cell == reference_cell:
                family_counts[cell] = rows_left
                for line in range(features):
                    in_cell[line] = uncounted[line]
            elif len(table.frequencies):
                family_counts[cell] = sum_sorted(table, cell, partition, in_cell)
            elif is_sorted:
                family_counts[cell] = count_sorted(table, cell, partition, in_cell)
            else:
                family_counts[cell] = count_masked(table, members, cell, partition.mask, in_cell)
            cell_size = family_counts[cell]
            if not cell_size:
                continue
            rows_left -= cell_size
            configuration_size += cell_size
            # The references' counts, of every column from 0 on, follow the features' in `in_cell`.
            fill_references(layout, 0, cell_size, in_cell, in_cell[features:lines])
            for line in range(lines):
                in_configuration[line] += in_cell[line]
                uncounted[line] -= in_cell[line]
            # The test of the score's kind stays outside the loops over lines, which are hot.
            if criterion.kind in (BDEU, K2):
                for line in range(lines):
                    new_cells = len(family_counts) * space.cardinalities[line]
                    terms[line] += cell_term(criterion, in_cell[line], new_cells)
            else:
                for line in range(lines):
                    terms[line] += likelihood_term(criterion, in_cell[line])
        if not configuration_size:
            continue
        if criterion.kind in (BDEU, K2):
            for line in range(lines):
                new_margins = configurations * space.cardinalities[line]
                terms[line] -= margin_term(criterion, in_configuration[line], new_margins, states)
        else:
            for line in range(lines):
                terms[line] -= likelihood_term(criterion, in_configuration[line])
        for line in range(lines):
            in_configuration[line] = 0
