"""Finding exact copies of rows that chance cannot explain.

Chance repeats a row in proportion to its probability, while copying takes rare rows as readily as
common ones. So the evidence is sought among the rarer half of the distinct rows. Real columns are
compared by their numbers, since different rows share bins.
"""

from collections.abc import Hashable
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from samefold import native
from samefold.data.dataset import Dataset
from samefold.data.repeats import identical_rows
from samefold.data.schema import Floats, Ints
from samefold.data.sequences import Sequences
from samefold.distributions.bridging import WithinBins
from samefold.errors import UnsupportedError

# These trade copies that are missed against chance repeats that are taken for copies. They are
# rules of thumb, except where a note says more.
_FALSE_ALARM = 1e-4
# Room for a tree being only a rough model. With it, samples of the public networks pass.
_MISFIT_FACTOR, _MISFIT_SHARE = 2.0, 0.002
_FEWEST_PATTERNS_FOR_A_DIVISOR = 14
"""Chance makes this many counts all even about once in 16,000 tables."""
_MOST_MULTIPLE, _MOST_EXPECTED_IF_RARE, _PEAK_ERRORS = 10, 0.5, 2.2
_MERGED_SHARE = 0.1
"""Rows that leaving out columns may merge, as a share of the repeats. Totals have slips."""
_GAP_QUANTILE = 0.05
"""This quantile of the gaps between a column's distinct numbers stands for its rounding."""


class Copies(NamedTuple):
    """A code per row that copies share, and how many rows copy an earlier one."""

    groups: Ints
    rows: int


def unexplained_copies(data: Dataset | Sequences, groups: Ints | None = None) -> Copies | None:
    """The copies among these rows, if there are any. Repeats within one of `groups` are not."""
    pattern = _patterns(data)
    independent = pattern if groups is None else pd.unique(groups * len(data) + pattern) % len(data)
    counts = np.bincount(independent)
    if counts.max() == 1:
        return None
    divisor, is_copied = 1, np.zeros(len(counts), dtype=bool)
    if len(counts) >= _FEWEST_PATTERNS_FOR_A_DIVISOR:
        divisor = int(np.gcd.reduce(counts))
    if _has_rare_rows(data, len(counts)):
        example = np.empty(len(counts), dtype=np.int64)
        example[pattern] = np.arange(len(data))
        patterns = data.take(example).with_attributes(counts=None, weights=None)
        expected = _expected_counts(patterns, counts)
        is_copied = _copied_patterns(patterns, counts, expected)
        divisor = divisor if divisor > 1 else _usual_multiple(counts, expected)
    if groups is not None:
        divisor = 1
    if divisor == 1 and not is_copied.any():
        return None
    # A common pattern of a table that was stacked on itself holds many originals, each with copies.
    occurrence = pd.Series(pattern).groupby(pattern).cumcount().to_numpy()
    original = np.where(is_copied[pattern], 0, occurrence // divisor)
    codes = pd.factorize(original * len(counts) + pattern)[0]
    return Copies(codes, len(data) - int(codes.max()) - 1)


def _has_rare_rows(data: Dataset | Sequences, distinct: int) -> bool:
    """No row is rare in a table that holds half of all possible rows."""
    return isinstance(data, Sequences) or prod(_value_counts(data)) > 2 * distinct


def _usual_multiple(counts: Ints, expected: Floats) -> int:
    """How many times rows were copied, if the counts of distinct rows show it; otherwise 1.

    Let n[j] distinct rows occur j times. For independent rows from any distribution at all,
    j n[j]^2 <= (j + 1) n[j - 1] n[j + 1] in expectation, by Cauchy and Schwarz. Copying makes a
    peak that breaks this bound.
    """
    # A balanced experiment has a peak too, but among rows that are expected to occur.
    rare = counts[(expected < _MOST_EXPECTED_IF_RARE) & (counts <= _MOST_MULTIPLE + 1)]
    roots = np.sqrt(np.bincount(rare, minlength=_MOST_MULTIPLE + 2))
    # The root of a Poisson count has the standard deviation 1/2.
    low, high = np.maximum(roots - _PEAK_ERRORS / 2, 0) ** 2, (roots + _PEAK_ERRORS / 2) ** 2
    for times in range(2, _MOST_MULTIPLE + 1):
        if times * low[times] ** 2 > (times + 1) * high[times - 1] * high[times + 1]:
            return times
    return 1


def _copied_patterns(patterns: Dataset | Sequences, counts: Ints, expected: Floats) -> np.ndarray:
    """Which distinct rows are likelier to have been copied than to have come up again."""
    none, (chance, rare) = np.zeros(len(counts), dtype=bool), _chance_of_repeats(expected)
    if not _excess_share(counts[rare] > 1, chance[rare]):
        return none
    if isinstance(patterns, Dataset):
        # Totals and other derived columns make rows look rarer to a tree than they are.
        core = _without_derived_columns(patterns, int(_MERGED_SHARE * (counts[rare] > 1).sum()))
        core_chance, core_rare = _chance_of_repeats(_expected_counts(core, counts))
        if not _excess_share(counts[core_rare] > 1, core_chance[core_rare]):
            return none
    # A row with a near twin may lie in a likely region that the model has missed.
    rare = rare[_is_isolated(patterns)[rare]]
    return (counts > 1) & (chance < min(0.5, _excess_share(counts[rare] > 1, chance[rare])))


def _chance_of_repeats(expected: Floats) -> tuple[Floats, Ints]:
    """P(a Poisson count is over 1, given that it is over 0), and the rarer half of the rows."""
    expected, half = expected.clip(1e-9, 50), len(expected) // 2
    return 1 - expected / np.expm1(expected), np.argpartition(expected, half)[:half]


def _without_derived_columns(patterns: Dataset, most_merged: int) -> Dataset:
    """Enough columns to tell nearly all these rows apart. Those with most states go first."""
    whole, kept = _row_hashes(patterns), list(patterns.schema.names)
    for column in np.argsort(-np.array(_value_counts(patterns)), kind="stable"):
        without = whole - _cell_hashes(patterns, column)
        if len(kept) > 1 and len(pd.unique(without)) >= len(patterns) - most_merged:
            whole = without
            kept.remove(patterns.schema.names[column])
    return patterns.select(kept)


def _excess_share(is_repeated: np.ndarray, chance: Floats) -> float:
    """The share of rows that repeat beyond their chance of it; 0 unless that is plain."""
    repeated = int(is_repeated.sum())
    allowed = _MISFIT_FACTOR * chance.sum() + _MISFIT_SHARE * len(chance)
    if repeated <= allowed:
        return 0.0
    # Chernoff's bound on the Poisson tail.
    log_tail = repeated - allowed - repeated * np.log(repeated / allowed)
    return float(repeated - chance.sum()) / len(chance) if log_tail < np.log(_FALSE_ALARM) else 0.0


def _expected_counts(patterns: Dataset | Sequences, counts: Ints) -> Floats:
    """How often each would occur in as many rows from a smooth model of the distinct ones."""
    total = int(counts.sum())
    if isinstance(patterns, Sequences):
        order = int(len(patterns.symbols) < 1000)
        return total * np.exp(native.MarkovChain(order=order).fit(patterns).log_prob(patterns))
    patterns = patterns if patterns.is_complete else patterns.with_missing("state")
    try:
        fitted = native.ChowLiu().fit(patterns)
    except UnsupportedError:
        fitted = native.Independent().fit(patterns)
    scores = fitted.log_prob(patterns)
    for name in _numbers(patterns):
        scores = scores + np.log(_chance_within_bin(patterns, name))
    return total * np.exp(scores)


def _chance_within_bin(patterns: Dataset, name: Hashable) -> Floats:
    """P(each row's number | its bin): its share of the bin's other rows, or else of the width."""
    values, codes = patterns.measurements[name], patterns.columns[patterns.schema.position(name)]
    is_number, chances = np.isfinite(values), np.ones(len(values))
    distinct, which, counts = np.unique(values[is_number], return_inverse=True, return_counts=True)
    if len(distinct) > 1:
        by_width = np.exp(WithinBins.of(patterns, name).log_density(values[is_number]))
        by_width *= np.quantile(np.diff(distinct), _GAP_QUANTILE)
        by_others = (counts[which] - 1) / np.bincount(codes[is_number])[codes[is_number]]
        chances[is_number] = np.maximum(by_width, by_others).clip(1e-300, 1)
    return chances


def _numbers(data: Dataset) -> dict[Hashable, Floats]:
    return {n: values for n, values in data.measurements.items() if n in data.schema.real_names}


def _value_counts(data: Dataset) -> list[int]:
    """How many states each column has, or distinct numbers if it is real."""
    numbers = _numbers(data)
    return [len(pd.unique(numbers[v.name]) if v.name in numbers else v.states) for v in data.schema]


def _is_isolated(patterns: Dataset | Sequences) -> np.ndarray:
    """Which rows differ from all others in more than one cell, or more than the last symbol."""
    if isinstance(patterns, Sequences):
        whole, shortened = _sequence_hashes(patterns)
        has_twin = np.isin(whole, shortened) | np.isin(shortened, whole)
        return ~(has_twin | _is_repeated(shortened))

    whole, has_twin = _row_hashes(patterns), np.zeros(len(patterns), dtype=bool)
    for column in range(len(patterns.schema)):
        has_twin |= _is_repeated(whole - _cell_hashes(patterns, column))
    return ~has_twin


def _is_repeated(hashes: np.ndarray) -> np.ndarray:
    return pd.Index(hashes).duplicated(keep=False)


def _cell_hashes(data: Dataset, column: int) -> np.ndarray:
    hashes = pd.util.hash_array(data.columns[column] + np.int64(column << 16))
    if (values := _numbers(data).get(data.schema.names[column])) is None:
        return hashes
    return pd.util.hash_array(hashes + pd.factorize(values)[0].astype(np.uint64))


def _row_hashes(data: Dataset) -> np.ndarray:
    """The sum of each row's cell hashes, so that a column can be taken out of it."""
    return reduce(np.add, (_cell_hashes(data, column) for column in range(len(data.schema))))


def _patterns(data: Dataset | Sequences) -> Ints:
    """A code per row that identical rows share."""
    if isinstance(data, Sequences):
        return pd.factorize(_sequence_hashes(data)[0])[0]
    return identical_rows(data)


def _sequence_hashes(data: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each sequence, and of each without its last symbol."""
    starts, ends = data.offsets[:-1], data.offsets[1:]
    position = np.arange(len(data.codes)) - starts.repeat(data.lengths)
    running = np.zeros(len(data.codes) + 1, dtype=np.uint64)
    np.cumsum(pd.util.hash_array((position + 1 << 16) + data.codes), out=running[1:])
    return running[ends] - running[starts], running[np.maximum(ends - 1, starts)] - running[starts]
