"""A product of tables, laid out as a tree of buckets for the elimination kernels.

Bucket b is a table over one clique, with the column that it sums out varying fastest. What is
left is its message to the bucket of the next column to go.
"""

from collections.abc import Sequence
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samefold.data.schema import Floats, Ints
from samefold.native.kernels.jit import kernel
from samefold.networks.triangulation import Scopes, elimination_cliques


class Plan(NamedTuple):
    """Buckets in elimination order.

    Attributes:
        sizes: The number of states of each column.
        first_state: Where each column's states start when laid end to end.
        members: Each bucket's columns, its own last; `first_member` delimits them.
        first_cell: Where each bucket's cells start.
        first_message: Where the cells of each bucket's message start.
        senders: For each bucket, those that send to it; `first_sender` delimits them.
        maps: For each link, the cell of the smaller table under each cell of its bucket. Link b
            is bucket b's message, and the tables' links follow. `first_map` delimits them.
        table_bucket: The bucket that holds each table.
    """

    sizes: Ints
    first_state: Ints
    members: Ints
    first_member: Ints
    first_cell: Ints
    first_message: Ints
    senders: Ints
    first_sender: Ints
    maps: NDArray[np.uint32]
    first_map: Ints
    table_bucket: Ints


def build_plan(sizes: Sequence[int], scopes: Scopes) -> Plan:
    """The plan for tables over these scopes, or a refusal if it would pass the memory limit."""
    cliques = [(*rest, own) for own, *rest in elimination_cliques(tuple(sizes), scopes)]
    bucket_of = {clique[-1]: bucket for bucket, clique in enumerate(cliques)}
    links = [*(clique[:-1] for clique in cliques), *scopes]
    homes = np.array([min(map(bucket_of.__getitem__, link), default=-1) for link in links])
    cells = np.array([prod(sizes[member] for member in clique) for clique in cliques])
    own_sizes = np.array([sizes[clique[-1]] for clique in cliques])
    receivers = homes[: len(cliques)]
    senders = np.flatnonzero(receivers >= 0)
    first_map = _bounds(np.where(homes >= 0, cells[homes], 0))
    plan = Plan(
        np.array(sizes),
        _bounds(sizes),
        np.fromiter(chain.from_iterable(cliques), np.int64),
        _bounds(list(map(len, cliques))),
        _bounds(cells),
        _bounds(cells // own_sizes),
        senders[np.argsort(receivers[senders], kind="stable")],
        _bounds(np.bincount(receivers[senders], minlength=len(cliques))),
        np.zeros(first_map[-1], dtype=np.uint32),
        first_map,
        homes[len(cliques) :].copy(),
    )
    link_members = np.fromiter(chain.from_iterable(links), np.int64)
    _fill_maps(plan, homes, link_members, _bounds(list(map(len, links))))
    return plan


def bucket_products(plan: Plan, cells: Floats, first_cell: Ints) -> Floats:
    """The product of the tables in each bucket, given the tables end to end."""
    products = np.ones(plan.first_cell[-1])
    _exchange(plan, cells, first_cell, products, True)
    return products


def table_sums(plan: Plan, totals: Floats, first_cell: Ints) -> Floats:
    """Totals over bucket cells, summed onto the cells of each table."""
    cells = np.zeros(first_cell[-1])
    _exchange(plan, cells, first_cell, totals, False)
    return cells


def _bounds(lengths: Sequence[int] | Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


@kernel
def _fill_maps(plan: Plan, homes: Ints, link_members: Ints, first_link_member: Ints) -> None:
    for link in range(len(homes)):
        if homes[link] < 0:
            continue
        out, filled = plan.maps[plan.first_map[link] :], 1
        clique = plan.members[plan.first_member[homes[link]] : plan.first_member[homes[link] + 1]]
        for place in range(len(clique) - 1, -1, -1):
            stride = 0
            for member in link_members[first_link_member[link] : first_link_member[link + 1]]:
                stride = 1 if member == clique[place] else stride * plan.sizes[member]
            for state in range(1, plan.sizes[clique[place]]):
                for cell in range(filled):
                    out[state * filled + cell] = out[cell] + state * stride
            filled *= plan.sizes[clique[place]]


@kernel
def _exchange(plan: Plan, cells: Floats, first_cell: Ints, buckets: Floats, inward: bool) -> None:
    for index in range(len(plan.table_bucket)):
        link = len(plan.sizes) + index
        positions = plan.maps[plan.first_map[link] : plan.first_map[link + 1]]
        table, bucket = (
            cells[first_cell[index] :],
            buckets[plan.first_cell[plan.table_bucket[index]] :],
        )
        for cell in range(len(positions)):
            if inward:
                bucket[cell] *= table[positions[cell]]
            else:
                table[positions[cell]] += bucket[cell]
