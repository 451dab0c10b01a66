import numpy as np

from samefold.native.kernels import elementary
from samefold.native.kernels.jit import kernel


@kernel
def logs_and_exponentials(values, out):
    for index in range(len(values)):
        out[0, index] = elementary.log(values[index])
        out[1, index] = elementary.exp(np.log(values[index]))


def test_elementary_functions():
    values = np.concatenate([np.geomspace(1e-300, 1e300, 4001), np.linspace(0.5, 2, 1001)])
    out = np.empty((2, len(values)))
    logs_and_exponentials(values, out)
    assert np.allclose(out[0], np.log(values), rtol=1e-15, atol=1e-16)
    assert np.allclose(out[1], np.exp(np.log(values)), rtol=2e-15, atol=0)
