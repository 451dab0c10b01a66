"""Questions to a distribution: evidence as codes, and answers from a row scorer or from draws."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.schema import UNOBSERVED, Codes, Floats, Ints, Schema, is_blank
from samefold.errors import ImpossibleEvidenceError, InferenceLimitError, InputError, require_cells
from samefold.numerics import joint_states, log_sum_exp

Given = Mapping[Any, Any] | None
"""Raw values by column name. NaN and None are unobserved."""

RowScorer = Callable[[Codes], Floats]

MAX_COMPLETIONS = 2**20
# 16 MiB of codes.
_CELLS_PER_BATCH = 2**23
# The usual rule of thumb for trusting a standard error.
_FEWEST_EFFECTIVE_SAMPLES = 30


def given_items(given: Given) -> Iterable[tuple[Any, Any]]:
    """The names and values of the evidence."""
    if given is not None and not isinstance(given, Mapping | pd.Series):
        raise InputError(f"`given` maps columns to values; got {given!r}.")
    return () if given is None else given.items()


def given_row(schema: Schema, given: Given) -> Codes:
    """Evidence as codes, shape (columns, 1)."""
    row = [UNOBSERVED] * len(schema)
    for name, value in given_items(given):
        position = schema.position(name)
        if not is_blank(value):
            row[position] = schema.variables[position].code(value)
    return np.array(row, dtype=np.int16)[:, None]


def require_possible(schema: Schema, columns: Codes, log_evidence: Floats) -> None:
    """Refuse to condition on a row of probability 0, naming its values."""
    if log_evidence.min(initial=0) == -np.inf:
        row = log_evidence.argmin()
        cells = zip(schema, columns[:, row], strict=True)
        values = ", ".join(f"{v.name}={v.states[code]!r}" for v, code in cells if code >= 0)
        place = f" in row {row}" if columns.shape[1] > 1 else ""
        raise ImpossibleEvidenceError(f"The evidence{place} has probability 0: {values}.")


def state_index(schema: Schema, positions: Sequence[int]) -> pd.Index:
    """The joint states of some columns, the last varying fastest."""
    levels = [schema.variables[position].index.view() for position in positions]
    if len(levels) == 1:
        return levels[0]
    # `from_product` would sort each level, and `unstack` follows the levels.
    codes = joint_states([len(level) for level in levels])
    names = [level.name for level in levels]
    return pd.MultiIndex(levels, list(codes), names=names, verify_integrity=False)


def query_arguments(schema: Schema, columns: Any, given: Given) -> tuple[tuple[int, ...], Codes]:
    """The positions of a query's columns, and its evidence as one row of codes."""
    single = isinstance(columns, str) or not isinstance(columns, Sequence | pd.Index)
    targets = tuple(map(schema.position, [columns] if single else columns))
    if not targets or len(set(targets)) < len(targets):
        raise InputError("A query needs at least one column, and each only once.")
    row = given_row(schema, given)
    for target in targets:
        if row[target, 0] >= 0:
            raise InputError(f"Column {schema.names[target]!r} is both asked about and given.")
    require_cells(prod(schema.cardinalities[list(targets)].tolist()), "Ask about fewer columns.")
    return targets, row


def log_joint(score: RowScorer, schema: Schema, columns: Codes, targets: Sequence[int]) -> Floats:
    """The score of each row with each joint state of the targets; (rows, joint states)."""
    sizes = schema.cardinalities[list(targets)]
    count, batch = prod(sizes.tolist()), max(1, _CELLS_PER_BATCH // len(schema))
    if len(targets) == columns.shape[1] == 1:
        # A single question is the usual one, and is too small to repay the batching.
        rows = columns.repeat(count, axis=1)
        rows[targets[0]] = range(count)
        return score(rows)[None]
    out = np.empty((columns.shape[1], count))
    for first_state in range(0, count, batch):
        states = joint_states(sizes, first_state, min(count, first_state + batch))
        width, step = states.shape[1], max(1, batch // states.shape[1])
        for start in range(0, len(out), step):
            rows = columns[:, start : start + step].repeat(width, axis=1)
            rows[list(targets)] = np.tile(states, rows.shape[1] // width)
            scores = score(rows).reshape(-1, width)
            out[start : start + step, first_state : first_state + width] = scores
    return out


def log_marginal(score: RowScorer, schema: Schema, columns: Codes) -> Floats:
    """The log of each row's summed completions."""
    out = np.empty(columns.shape[1])
    for rows, _, scores in _completions(score, schema, columns):
        out[rows] = log_sum_exp(scores, axis=1)
    return out


def most_probable(score: RowScorer, schema: Schema, columns: Codes) -> Codes:
    """Each row's completion of highest score, by states other than "?"."""
    out = columns.copy()
    for rows, hidden, scores in _completions(score, schema, columns):
        states = joint_states(schema.cardinalities[hidden])
        real = np.flatnonzero((states != schema.missing_codes[hidden, None]).all(axis=0))
        out[np.array(hidden, np.intp)[:, None], rows] = states[
            :, real[scores[:, real].argmax(axis=1)]
        ]
    return out


def _completions(
    score: RowScorer, schema: Schema, columns: Codes
) -> Iterator[tuple[Ints, list[int], Floats]]:
    """Batches of rows that lack the same columns, with those columns and the scores."""
    patterns, which = np.unique(columns < 0, axis=1, return_inverse=True)
    counts = [prod(schema.cardinalities[pattern].tolist()) for pattern in patterns.T]
    if max(counts) > MAX_COMPLETIONS:
        raise InferenceLimitError(
            f"This model sums over unobserved cells one value at a time, and a row has more than "
            f"{MAX_COMPLETIONS:,} completions."
        )
    groups = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum()[:-1])
    for pattern, count, group in zip(patterns.T, counts, groups, strict=True):
        hidden, step = np.flatnonzero(pattern).tolist(), max(1, _CELLS_PER_BATCH // count)
        for start in range(0, len(group), step):
            rows = group[start : start + step]
            yield rows, hidden, log_joint(score, schema, columns[:, rows], hidden)


def importance_estimate(
    draw: Callable[[int], tuple[Codes, Floats]],
    schema: Schema,
    targets: tuple[int, ...],
    samples: int,
) -> pd.DataFrame:
    """Self-normalised importance sampling. `draw(n)` gives n rows and their log weights."""
    if not isinstance(samples, int | np.integer) or samples < 1:
        raise InputError(f"`samples` must be a whole number from 1; got {samples!r}.")
    index, sizes = state_index(schema, targets), schema.cardinalities[list(targets)]
    # `ravel_multi_index` stops at 64 axes, which constant columns can exceed in a small table.
    strides = len(index) // sizes.cumprod()
    step, cells, logs = _CELLS_PER_BATCH // len(schema), [], []
    for start in range(0, samples, step):
        columns, log_weights = draw(min(step, samples - start))
        cells.append(strides @ columns[list(targets)])
        logs.append(log_weights)
    cell = np.concatenate(cells)
    weights, effective = importance_weights(np.concatenate(logs))
    probability = np.bincount(cell, weights, len(index))
    inside = np.bincount(cell, weights**2, len(index))
    variance = inside * (1 - probability) ** 2 + (1 / effective - inside) * probability**2
    columns_by_name = {"probability": probability, "se": np.sqrt(variance.clip(min=0))}
    return pd.DataFrame(columns_by_name, index).assign(effective_samples=round(effective))


def importance_weights(log_weights: Floats) -> tuple[Floats, float]:
    """Weights that sum to 1, and their effective number, which must be enough to tell an error."""
    weights = np.exp(log_weights - max(log_weights.max(), -1e300))
    weights /= weights.sum() or 1.0
    effective = float(1 / (weights @ weights)) if weights.any() else 0.0
    if effective < _FEWEST_EFFECTIVE_SAMPLES:
        raise InputError(
            f"Only {effective:.0f} of {len(weights):,} samples count under this evidence, too few "
            "to tell the error. It may be impossible; otherwise raise `samples`."
        )
    return weights, effective


def require_level(level: float) -> None:
    """Refuse an interval's probability that is not strictly between 0 and 1."""
    if not 0 < level < 1:
        raise InputError(f"An interval's level lies between 0 and 1; got {level!r}.")


def query_interval(
    scores: Callable[[Codes], Floats],
    schema: Schema,
    columns: Any,
    given: Given,
    level: float,
    fixed: str,
) -> pd.DataFrame:
    """The mean and equal-tailed interval of a query's answer over draws.

    Args:
        scores: The log-probability of partial rows under each draw, with the rows last.
        schema: The columns.
        columns: Those asked about.
        given: The evidence.
        level: The interval's mass.
        fixed: What the posterior takes as known; it heads the table's columns.
    """
    require_level(level)
    targets, row = query_arguments(schema, columns, given)
    states = joint_states(schema.cardinalities[list(targets)])
    rows = row.repeat(states.shape[1], axis=1)
    rows[list(targets)] = states
    logs = scores(rows).reshape(-1, rows.shape[1])
    answers = np.exp(logs - log_sum_exp(logs, axis=1)[:, None])
    lower, upper = np.quantile(answers, [(1 - level) / 2, (1 + level) / 2], axis=0)
    summary = {"mean": answers.mean(axis=0), "lower": lower, "upper": upper}
    table = pd.DataFrame(summary, state_index(schema, targets))
    return table.rename_axis(columns=f"{100 * level:g}% interval, conditional on {fixed}")
