"""Logarithmic loss."""

import numpy as np

from samefold.data.schema import Codes, Floats


def measure(predicted: Floats, truth: Codes) -> Floats:
    """-ln of the true state's probability."""
    with np.errstate(divide="ignore"):
        return -np.log(predicted[np.arange(len(truth)), truth])
