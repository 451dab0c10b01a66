"""Random draws for blank cells, for a learner that needs complete rows."""

from dataclasses import replace

import numpy as np

from samefold.data.cells import Cells, categorical_part
from samefold.data.dataset import Dataset
from samefold.data.schema import Floats, Schema, Variable
from samefold.distributions.forecasts import choose
from samefold.distributions.normals import Normals
from samefold.native.em import run_plain
from samefold.native.gaussian.mixture import GaussianFamily
from samefold.native.gaussian.rows import MixedRows
from samefold.native.mixtures.steps import MixtureSteps

# These are rules of thumb, not tuned by any recorded measurement.
_MOST_STEPS, _TOLERANCE = 50, 1e-4
_MOST_STATES = 64
"""How many states of categorical columns a number is conditioned on, the smallest columns first."""
_INDICATOR_FLOOR = 1e-3
"""The least deviation of a state's indicator, which is exact and not a rounded number."""


def imputed(data: Dataset) -> Cells:
    """The rows with every blank filled. The draws are always the same.

    A code is drawn from its column's own shares. A number is drawn given the row's other cells,
    from one normal over the real columns and the indicators of states.
    """
    cells, rng = Cells.of(data), np.random.default_rng(0)
    codes, sizes = cells.codes.copy(), categorical_part(data.schema).cardinalities
    for column, size in zip(codes, sizes, strict=True):
        shares = np.bincount(column + 1, data.frequencies, size + 1)[1:, None] + 1e-9
        column[column < 0] = choose(shares.repeat((column < 0).sum(), axis=1), rng)
    if not len(partial := np.flatnonzero(np.isnan(cells.numbers).any(axis=0))):
        return Cells(codes, cells.numbers)

    by_size = np.argsort(sizes, kind="stable")
    by_size = by_size[~np.isin(by_size, data.schema.real_positions)]
    used = by_size[sizes[by_size].cumsum() <= _MOST_STATES]
    indicators = [codes[column] == state for column in used for state in range(1, sizes[column])]
    numbers = np.vstack([cells.numbers, *indicators])
    for part in _one_normal(data, numbers).completions(numbers[:, partial]):
        unknown, factors = part.patterns[part.which], np.linalg.cholesky(part.covariances[0])
        noise = np.einsum("rij,rj->ri", factors[part.which], rng.standard_normal(unknown.shape))
        drawn = np.take_along_axis(part.expected[0], unknown, axis=1) + noise
        numbers[unknown, partial[part.rows, None]] = drawn
    return Cells(codes, numbers[: len(cells.numbers)])


def _one_normal(data: Dataset, numbers: Floats) -> Normals:
    """The normal of these numbers by EM. The data's real columns come first, then indicators."""
    schema = Schema(tuple(Variable(at, (0,), (), kind="real") for at in range(len(numbers))))
    table = Dataset.unchecked(
        schema,
        -np.isnan(numbers).astype(np.int16),
        measurements=dict(enumerate(numbers)),
        attributes=data.attributes,
    )
    rows = MixedRows.of(table)
    is_indicator = np.arange(len(numbers)) >= len(data.schema.real_names)
    rows = replace(rows, floors=np.where(is_indicator, _INDICATOR_FLOOR, rows.floors))
    steps = MixtureSteps(GaussianFamily(rows, "full", shrinkage=0, alpha=0), rows)
    run = run_plain(steps, rows.counts[:, None].copy(), _MOST_STEPS, _TOLERANCE)
    return run.parameters.components.normals
