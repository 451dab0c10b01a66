"""Drawing rows from a network in flat form."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samefold.data.schema import Codes, Floats, Ints
from samefold.native.counting.families import Families, locate, new_cells
from samefold.native.kernels.jit import kernel
from samefold.parallel import over_ranges

_UNIFORMS_PER_CALL = 2**16


def draw_rows(
    families: Families,
    cells: Floats,
    order: Sequence[int],
    fixed: Codes,
    rows: int,
    rng: np.random.Generator,
) -> Codes:
    """Rows drawn parents first from flat tables, but for columns whose `fixed` code is not -1.

    Each column takes the next `rows` numbers of the generator, however the work is divided.
    """
    columns, children = np.zeros((len(order), rows), dtype=np.int16), np.array(order)
    if (given := fixed >= 0).any():
        columns[given], children = fixed[given, None], children[~given[children]]
    if rows <= _UNIFORMS_PER_CALL // 4:
        step = _UNIFORMS_PER_CALL // max(1, rows)
        for own in (children[at : at + step] for at in range(0, len(children), step)):
            _draw(families, cells, own, 0, rng.random((len(own), rows)), new_cells(), columns)
        return columns

    def draw_range(first: int, last: int) -> None:
        stream: Any = deepcopy(rng.bit_generator)
        own, origin, scratch = np.random.Generator(stream), stream.state, new_cells()
        for start in range(first, last, _UNIFORMS_PER_CALL):
            uniforms, stream.state = np.empty((1, min(_UNIFORMS_PER_CALL, last - start))), origin
            stream.advance(start)
            for child in children[:, None]:
                _draw(families, cells, child, start, own.random(out=uniforms), scratch, columns)
                stream.advance(rows - uniforms.size)

    over_ranges(draw_range, rows, work=8 * columns.size)
    rng.bit_generator.advance(len(children) * rows)  # type: ignore[attr-defined]
    return columns


@kernel
def _draw(
    families: Families,
    cells: Floats,
    children: Ints,
    first_row: int,
    uniforms: Floats,
    scratch: NDArray[np.uint32],
    columns: Codes,
) -> None:
    """A child's codes are still 0, so `locate` finds the start of each row's distribution."""
    for index in range(len(children)):
        child = children[index]
        for start in range(0, uniforms.shape[1], len(scratch)):
            cell = scratch[: uniforms.shape[1] - start]
            locate(families, child, columns, first_row + start, cell)
            codes, left = columns[child, first_row + start :], uniforms[index, start:]
            for state in range(families.cardinalities[child] - 1):
                table = cells[families.first_cell[child] + state :]
                for row in range(len(cell)):
                    left[row] -= table[cell[row]]
                    codes[row] += left[row] >= 0
