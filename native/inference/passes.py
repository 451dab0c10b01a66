"""The passes over a plan. Each works on a block of rows, which is the last axis of its arrays."""

from typing import NamedTuple

import numpy as np

from samefold.data.schema import Codes, Floats, Ints
from samefold.native.inference.plan import Plan
from samefold.native.kernels.elementary import log
from samefold.native.kernels.jit import inline, inner_kernel, kernel

_MESSAGES_PER_RESCALE = 4
_TINY = 1e-300


class Buffers(NamedTuple):
    """One block's bucket cells, message cells, and a line of scratch space."""

    cells: Floats
    messages: Floats
    scratch: Floats


@kernel
def collect(
    plan: Plan, products: Floats, rows: Codes, barred: Ints, buffers: Buffers, out: Floats
) -> None:
    """Sum every column out, leaving in `out` the log of the result for each row.

    Given a `barred` state per column, or -1 for none, it maximises over the other states instead.
    """
    lanes, maximise = rows.shape[1], len(barred) > 0
    for lane in range(lanes):
        out[lane] = 0.0
    for bucket in range(len(plan.sizes)):
        column = plan.members[plan.first_member[bucket + 1] - 1]
        states, codes, first = plan.sizes[column], rows[column], plan.first_cell[bucket]
        table = buffers.cells[first : plan.first_cell[bucket + 1]]
        for start in range(0, len(table), states):
            for state in range(states):
                value, line = products[first + start + state], table[start + state]
                is_open = not (maximise and state == barred[column])
                for lane in range(lanes):
                    fits = (codes[lane] == state) | ((codes[lane] < 0) & is_open)
                    line[lane] = value if fits else 0.0
        for count in range(plan.first_sender[bucket + 1] - plan.first_sender[bucket]):
            sender = plan.senders[plan.first_sender[bucket] + count]
            positions = plan.maps[plan.first_map[sender] :]
            incoming = buffers.messages[plan.first_message[sender] :]
            for cell in range(len(table)):
                line, factor = table[cell], incoming[positions[cell]]
                for lane in range(lanes):
                    line[lane] *= factor[lane]
            if count % _MESSAGES_PER_RESCALE == _MESSAGES_PER_RESCALE - 1:
                _rescale(table, lanes, buffers.scratch[0], out)
        message = buffers.messages[plan.first_message[bucket] : plan.first_message[bucket + 1]]
        for cell in range(len(message)):
            total = message[cell]
            for lane in range(lanes):
                total[lane] = 0.0
            for state in range(states):
                line = table[cell * states + state]
                for lane in range(lanes):
                    both = total[lane], line[lane]
                    total[lane] = max(both[0], both[1]) if maximise else both[0] + both[1]
        _rescale(message, lanes, buffers.scratch[0], out)


@inner_kernel
def _rescale(table: Floats, lanes: int, top: Floats, log_scale: Floats) -> None:
    """Bring each row's largest cell to 1, so that long products do not underflow."""
    for lane in range(lanes):
        top[lane] = 0.0
    for cell in range(len(table)):
        line = table[cell]
        for lane in range(lanes):
            top[lane] = max(top[lane], line[lane])
    for lane in range(lanes):
        log_scale[lane] += log(top[lane]) if top[lane] > _TINY else -np.inf
        top[lane] = 1.0 / max(top[lane], _TINY)
    for cell in range(len(table)):
        line = table[cell]
        for lane in range(lanes):
            line[lane] *= top[lane]


@kernel
def distribute(plan: Plan, lanes: int, buffers: Buffers, start: int, out: Floats) -> None:
    """After `collect`, turn buckets into posteriors, and fill `out[state, start:]` with theirs.

    Each message is overwritten by the posterior of its columns.
    """
    ratio = buffers.scratch[0]
    for bucket in range(len(plan.sizes) - 1, -1, -1):
        column = plan.members[plan.first_member[bucket + 1] - 1]
        states, table = plan.sizes[column], buffers.cells[plan.first_cell[bucket] :]
        message = buffers.messages[plan.first_message[bucket] : plan.first_message[bucket + 1]]
        for cell in range(len(message)):
            for lane in range(lanes):
                ratio[lane] = 0.0
            for state in range(states):
                _add(table[cell * states + state], ratio, lanes)
            outside = message[cell]
            for lane in range(lanes):
                ratio[lane] = outside[lane] / max(ratio[lane], _TINY)
            for state in range(states):
                line = table[cell * states + state]
                for lane in range(lanes):
                    line[lane] *= ratio[lane]
                _add(line, out[plan.first_state[column] + state, start:], lanes)
        for sender in plan.senders[plan.first_sender[bucket] : plan.first_sender[bucket + 1]]:
            theirs = buffers.messages[plan.first_message[sender] : plan.first_message[sender + 1]]
            for cell in range(len(theirs)):
                for lane in range(lanes):
                    theirs[cell, lane] = 0.0
            positions = plan.maps[plan.first_map[sender] : plan.first_map[sender + 1]]
            for cell in range(len(positions)):
                _add(table[cell], theirs[positions[cell]], lanes)


@inline
def _add(source: Floats, target: Floats, lanes: int) -> None:
    for lane in range(lanes):
        target[lane] += source[lane]


@kernel
def decode(plan: Plan, buffers: Buffers, uniforms: Floats, rows: Codes) -> None:
    """After `collect`, fill unobserved cells: at random, or with no `uniforms` by the maximum."""
    for bucket in range(len(plan.sizes) - 1, -1, -1):
        clique = plan.members[plan.first_member[bucket] : plan.first_member[bucket + 1]]
        column, states = clique[-1], plan.sizes[clique[-1]]
        for lane in range(rows.shape[1]):
            if rows[column, lane] >= 0:
                continue
            cell = 0
            for place in range(len(clique) - 1):
                cell = (cell + rows[clique[place], lane]) * plan.sizes[clique[place + 1]]
            choices, chosen = buffers.cells[plan.first_cell[bucket] + cell :, lane], 0
            if len(uniforms):
                left = 0.0
                for state in range(states):
                    left += choices[state]
                left *= uniforms[column, lane]
                for state in range(states):
                    if choices[state] > 0 and left >= 0:
                        chosen, left = state, left - choices[state]
            else:
                for state in range(states):
                    if choices[state] > choices[chosen]:
                        chosen = state
            rows[column, lane] = chosen
