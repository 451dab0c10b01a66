"""Credible intervals as a table."""

import numpy as np
import pandas as pd

from samefold.data.schema import Floats
from samefold.errors import InputError


def interval_table(draws: Floats, index: pd.Index, level: float, fixed: str) -> pd.DataFrame:
    """The mean and equal-tailed interval of draws with shape (draws, states).

    `fixed` names what the posterior takes as known; it heads the table's columns.
    """
    if not 0 < level < 1:
        raise InputError(f"An interval's level lies between 0 and 1; got {level!r}.")
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    table = pd.DataFrame({"mean": draws.mean(axis=0), "lower": lower, "upper": upper}, index)
    return table.rename_axis(columns=f"{100 * level:g}% interval, conditional on {fixed}")
