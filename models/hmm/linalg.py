"""Stacks of small symmetric matrices, for which a LAPACK call costs more than its arithmetic."""

from collections.abc import Callable

import numpy as np
from numba import njit

from nigra.models.frames import Bools, Floats, Ints


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function. Sums may be reordered, which lets them vectorise; infinities and NaN keep their meaning."""
    compiled: Callable[P, R] = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})(
        function
    )
    return compiled


@kernel
def invert(matrix: Floats) -> float:
    """Invert a positive definite matrix in place, and return its log determinant.

    These are Gauss-Jordan sweeps with two pivots at a time, which halves the passes over the matrix.
    """
    size = len(matrix)
    upper, lower = np.empty(size), np.empty(size)
    log_determinant = 0.0
    for first in range(0, size, 2):
        second = min(first + 1, size - 1)
        a, b, d = matrix[first, first], matrix[first, second], matrix[second, second]
        if first == second:  # the odd one out
            determinant, a, b, d = a, 0.0, 0.0, 1 / a
        else:
            determinant = a * d - b * b
            a, b, d = d / determinant, -b / determinant, a / determinant
        log_determinant += np.log(determinant)
        for column in range(size):
            upper[column] = a * matrix[first, column] + b * matrix[second, column]
            lower[column] = b * matrix[first, column] + d * matrix[second, column]
        upper[first], upper[second], lower[first], lower[second] = a, b, b, d
        for row in range(size):
            left, right = matrix[row, first], matrix[row, second]
            for column in range(size):
                matrix[row, column] -= left * upper[column] + right * lower[column]
            matrix[row, first] = -left * a - right * b
            matrix[row, second] = -left * b - right * d
        for column in range(size):
            matrix[first, column] = upper[column]
            matrix[second, column] = lower[column]
    return log_determinant


@kernel
def _invert_each(stack: Floats, log_determinants: Floats) -> None:
    for index in range(len(stack)):
        log_determinants[index] = invert(stack[index])


def inverses(matrices: Floats) -> tuple[Floats, Floats]:
    """The inverse and the log determinant of each positive definite matrix in a (..., size, size) stack."""
    result, log_determinants = np.array(matrices, order="C"), np.empty(matrices.shape[:-2])
    _invert_each(result.reshape(log_determinants.size, *result.shape[-2:]), log_determinants.reshape(-1))
    return (result + result.mT) / 2, log_determinants


@kernel
def multiply_each(matrices: Floats, which: Ints, vectors: Floats) -> Floats:
    """`matrices[which[n]] @ vectors[n]` for each n, without copying a matrix per vector."""
    result = np.empty(vectors.shape)
    for index in range(len(vectors)):
        matrix = matrices[which[index]]
        for row in range(len(matrix)):
            total = 0.0
            for column in range(len(matrix)):
                total += matrix[row, column] * vectors[index, column]
            result[index, row] = total
    return result


def distinct_rows(observed: Bools, level: Ints | None = None) -> tuple[Ints, Ints]:
    """One row for each distinct pair of a mask and a small whole number, and which of them each row equals."""
    packed = np.packbits(observed, axis=1)
    if level is not None:
        packed = np.column_stack([packed, level.astype(np.uint8)])
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}")[:, 0]
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first, which


def diagonals(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=-2, axis2=-1)
