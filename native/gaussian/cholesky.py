"""Cholesky factors of many small matrices, where NumPy's calls would cost more than the work."""

from math import log, sqrt

import numpy as np

from samefold.data.schema import Floats
from samefold.distributions.normals import Normals
from samefold.native.kernels.jit import vector_kernel


def normals_above(means: Floats, covariances: Floats, floors: Floats) -> Normals | None:
    """`Normals.of` for full covariances, unless one has a direction narrower than its floors.

    `floors` are deviations, of shape (k, d).
    """
    whiteners, log_determinants = np.zeros(covariances.shape), np.empty(len(means))
    is_above = _whiten(covariances, floors, whiteners, log_determinants)
    return Normals(means, whiteners, log_determinants) if is_above else None


@vector_kernel
def _whiten(
    covariances: Floats, floors: Floats, whiteners: Floats, log_determinants: Floats
) -> bool:
    """Fill each whitener W, the inverse of its covariance's Cholesky factor, and ln det W.

    Returns False as soon as a covariance less its squared floors is not positive definite.
    """
    for index in range(len(covariances)):
        covariance, whitener = covariances[index], whiteners[index]
        for share_of_floor in (1.0, 0.0):
            for line in range(len(whitener)):
                for column in range(line + 1):
                    whitener[line, column] = covariance[line, column]
                whitener[line, line] -= share_of_floor * floors[index, line] ** 2
            if not factorise(whitener, len(whitener)):
                return False
        log_determinants[index] = invert(whitener, len(whitener))
    return True


@vector_kernel
def factorise(matrix: Floats, size: int) -> bool:
    """Replace a lower triangle by its Cholesky factor, but with the diagonal inverted.

    Returns whether the matrix was positive definite.
    """
    for line in range(size):
        for column in range(line + 1):
            rest = matrix[line, column] - dot(matrix[line], matrix[column], column)
            if column == line and not rest > 0:
                return False
            matrix[line, column] = (
                rest * matrix[column, column] if column < line else 1 / sqrt(rest)
            )
    return True


@vector_kernel
def invert(factor: Floats, size: int) -> float:
    """Replace the result of `factorise` by the factor's inverse R, and return ln det R.

    Line i of R is -R_ii times the sum over j < i of factor[i, j] times line j of R.
    """
    log_determinant = 0.0
    for line in range(size):
        current, scale = factor[line], -factor[line, line]
        for earlier in range(line):
            multiple, source = scale * current[earlier], factor[earlier]
            for column in range(earlier):
                current[column] += multiple * source[column]
            current[earlier] = multiple * source[earlier]
        log_determinant += log(factor[line, line])
    return log_determinant


@vector_kernel
def dot(left: Floats, right: Floats, size: int) -> float:
    """The sum of the first `size` products."""
    total = 0.0
    for index in range(size):
        total += left[index] * right[index]
    return total
