"""Accuracy."""

import numpy as np

from samefold.data.schema import Codes, Floats


def measure(predicted: Floats, truth: Codes) -> Floats:
    """Whether the likeliest state is the true one. Tied states share the credit."""
    tied = predicted >= predicted.max(axis=1, keepdims=True) - 1e-12
    return tied[np.arange(len(truth)), truth] / tied.sum(axis=1)
