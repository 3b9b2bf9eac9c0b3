"""Stacks of small symmetric matrices, for which a LAPACK call costs more than its arithmetic."""

from typing import Any

import numpy as np

from nigra.models.compiled import fast_kernel
from nigra.models.frames import Bools, Floats, Ints
from nigra.models.lanes import LANES, add_to, load, spread, store


@fast_kernel
def invert(matrix: Floats, pivots: Floats) -> None:
    """Invert each lane's positive definite matrix in place, reading and writing only its lower triangle.

    The `pivots` multiply to its determinant. The inverse grows by one row and column at a time.
    """
    for last in range(len(matrix)):
        given = matrix[last]
        product = matrix[0, 1:]  # in the unused upper triangle
        multiply_lower(matrix, given, product, last)
        pivot = load(given, (last,))
        for row in range(last):
            pivot -= load(product, (row,)) * load(given, (row,))
        scale = 1.0 / pivot
        for row in range(last - 1, -1, -1):
            factor = load(product, (row,)) * scale
            store(given, (row,), 0.0 - factor)
            for column in range(row + 1):
                add_to(matrix, (row, column), factor * load(product, (column,)))
        store(given, (last,), scale)
        store(pivots, (last,), pivot)


@fast_kernel
def multiply_lower(matrix: Floats, vector: Floats, result: Floats, size: int) -> None:
    """Fill in each lane's symmetric `matrix` times its `vector`, from the first `size` rows of the lower triangle."""
    for row in range(size):
        given, product = load(vector, (row,)), spread(0.0)
        for column in range(row):
            entry = load(matrix, (row, column))
            product += entry * load(vector, (column,))
            add_to(result, (column,), entry * given)
        store(result, (row,), product + load(matrix, (row, row)) * given)


@fast_kernel
def log_products(left: Floats, right: Floats, result: Floats) -> None:
    """Fill in each lane's log of the product of both arrays' entries, with few logarithms and no overflow."""
    for lane in range(LANES):
        result[lane], product = 0.0, 1.0
        for row in range(len(left)):
            product *= left[row, lane] * right[row, lane]
            if not 1e-100 < product < 1e100:
                result[lane], product = result[lane] + np.log(product), 1.0
        result[lane] += np.log(product)


@fast_kernel
def _invert_each(stack: Floats, result: Floats, log_determinants: Floats) -> None:
    size = stack.shape[1]
    matrix, pivots = np.empty((size, size, LANES)), np.empty((size, LANES))
    for first in range(0, len(stack), LANES):
        some, target = stack[first : first + LANES], result[first : first + LANES]
        for row in range(size):
            for column in range(row + 1):
                store(matrix, (row, column), 1.0 if row == column else 0.0)
                for lane in range(len(some)):
                    matrix[row, column, lane] = some[lane, row, column]
        invert(matrix, pivots)
        for lane in range(len(some)):
            for row in range(size):
                log_determinants[first + lane] += np.log(pivots[row, lane])
                for column in range(row + 1):
                    target[lane, row, column] = target[lane, column, row] = matrix[row, column, lane]


def inverses(matrices: Floats) -> tuple[Floats, Floats]:
    """The inverse and the log determinant of each positive definite matrix in a (..., size, size) stack."""
    result, log_determinants = np.empty(matrices.shape), np.zeros(matrices.shape[:-2])
    flat = log_determinants.size, *matrices.shape[-2:]
    _invert_each(np.ascontiguousarray(matrices).reshape(flat), result.reshape(flat), log_determinants.reshape(-1))
    return result, log_determinants


@fast_kernel
def marginalise(precisions: Floats, log_determinants: Floats, missing: Bools) -> None:
    """Sweep each pattern's `missing` cells out of its (patterns, states, size, size) `precisions`, in place.

    The covariances' `log_determinants` follow. With few cells missing, this is far cheaper than inverting the rest.
    """
    patterns, states, size, _ = precisions.shape
    pivots = np.empty(size)
    for pattern in range(patterns):
        for state in range(states):
            matrix = precisions[pattern, state]
            for cell in range(size):
                if missing[pattern, cell]:
                    log_determinants[pattern, state] += np.log(matrix[cell, cell])
                    for column in range(size):
                        pivots[column] = matrix[cell, column]
                    for row in range(size):
                        factor = pivots[row] / pivots[cell]
                        for column in range(size):
                            matrix[row, column] -= factor * pivots[column]
                    for other in range(size):
                        matrix[cell, other] = matrix[other, cell] = 0.0


@fast_kernel
def four_products(matrix: Floats, row: int, first: int, vector: Floats, count: int) -> Any:
    """Four rows from column `first` on, times `count` entries of each lane's vector. The last row fills in."""
    last = len(matrix) - 1
    i, j, k, m = (
        np.uint64(row),
        np.uint64(min(row + 1, last)),
        np.uint64(min(row + 2, last)),
        np.uint64(min(row + 3, last)),
    )
    a = b = c = d = spread(0.0)
    for entry in range(count):
        column, value = np.uint64(first + entry), load(vector, (entry,))  # unsigned, which spares a test for wrapping
        a += matrix[i, column] * value
        b += matrix[j, column] * value
        c += matrix[k, column] * value
        d += matrix[m, column] * value
    return a, b, c, d


@fast_kernel
def add_product(matrix: Floats, vector: Floats, result: Floats) -> None:
    """Add the first columns of `matrix` times each lane's `vector` to `result`."""
    first = int(np.int64(0))  # a literal 0 would be compiled apart
    for row in range(0, len(matrix), 4):
        for step, product in enumerate(four_products(matrix, row, first, vector, len(vector))):
            if row + step < len(matrix):
                add_to(result, (row + step,), product)


@fast_kernel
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


def diagonals(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=-2, axis2=-1)
