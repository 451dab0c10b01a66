import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samefold as sf
from samefold.data.rounding import Rounding

NORMAL = np.random.default_rng(0).normal(size=1000)


def test_the_step_survives_new_units_and_a_few_finer_values():
    rounded = np.append(NORMAL.round(1), [0.05, 0.0333, 1.2501])
    assert Rounding.of(rounded).step == pytest.approx(0.1)
    assert Rounding.of(rounded * 7 - 3).step == pytest.approx(0.7)
    assert Rounding.of(NORMAL).widest < 1e-4


def test_only_a_repeated_value_gets_a_wide_cell():
    rounding = Rounding.of(np.maximum(NORMAL, 0))
    at_zero, seen_once, unseen = rounding.widths(np.array([0, NORMAL.max(), 0.123]))
    assert at_zero == rounding.widest == pytest.approx(rounding.spread / 100)
    assert (seen_once, unseen) == (pytest.approx(rounding.spread / 1000), rounding.step)


def test_counts_equal_repeated_values():
    counts = np.random.default_rng(1).integers(1, 5, 1000)
    counted, expanded = (
        Rounding.of(NORMAL.round(2), counts),
        Rounding.of(NORMAL.round(2).repeat(counts)),
    )
    assert (counted.step, counted.widest) == (expanded.step, expanded.widest)


@given(st.integers(60, 400), st.integers(1, 30), st.sampled_from([0, 1, 9]), st.booleans())
def test_a_column_of_floats_is_encoded_as_the_same_objects_are(rows, bins, digits, has_blanks):
    numbers = pd.Series((100 * NORMAL[:rows]).round(digits)).mask(has_blanks & (NORMAL[:rows] > 1))
    for binning in None, {"x": bins}:
        quick, plain = (
            sf.Dataset.from_frame(
                pd.DataFrame({"x": values, "y": 0, "z": 1})[["y", "x", "z"]], bins=binning
            )
            for values in (numbers, numbers.astype(object))
        )
        assert (quick.schema, quick.schema["x"].kind) == (plain.schema, plain.schema["x"].kind)
        assert np.array_equal(quick.columns, plain.columns)
    quantiles = np.quantile(numbers.dropna(), np.arange(1, bins) / bins, method="inverted_cdf")
    assert set(quantiles[quantiles < numbers.max()]) <= set(quick.schema["x"].edges)
