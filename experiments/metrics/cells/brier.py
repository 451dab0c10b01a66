"""The Brier score."""

import numpy as np

from samefold.data.schema import Codes, Floats


def measure(predicted: Floats, truth: Codes) -> Floats:
    """The squared error summed over all states, from 0 to 2."""
    return (predicted**2).sum(axis=1) - 2 * predicted[np.arange(len(truth)), truth] + 1
