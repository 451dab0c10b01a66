"""Credible intervals of a query."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.schema import Codes, Floats, Schema
from samefold.distributions.base import query_arguments
from samefold.distributions.enumeration import joint_states, log_sum_exp
from samefold.distributions.evidence import Given, state_index
from samefold.errors import InputError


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
    if not 0 < level < 1:
        raise InputError(f"An interval's level lies between 0 and 1; got {level!r}.")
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
