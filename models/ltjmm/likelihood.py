"""The exact likelihood with every person's effects integrated out, and its gradient.

A person's values of one outcome are rotated into their mean, their trend over time and a remainder. The remainder is
pure noise, and is pooled over people. The means and trends, one row per random effect, are jointly normal with

    V = R (D + exp(z'tau) gamma gamma') R' + diag(sigma^2),

where R has two entries a row. Working with V, never with the inverse of D, keeps an SD of zero harmless.
"""

import math
from typing import NamedTuple

import numpy as np

from nigra.models.compiled import kernel
from nigra.models.frames import Floats, Ints
from nigra.models.lanes import LANES, add_to, aligned, into_lanes, load, spread, store, total
from nigra.models.ltjmm.cohort import Cohort
from nigra.models.ltjmm.parameters import Effects

# The planes of the workspace, and the rows of its VECTORS plane.
MATRIX, INVERSE, D_COVARIANCE, D_COEFFICIENTS, VECTORS = range(5)
RESIDUAL, PIVOT, SHIFT, PULL, D_GAMMA, D_NOISE, D_TAU, PERSON = range(8)


class Sums(NamedTuple):
    """All that the likelihood needs from a cohort. The `columns` are the design, years and the value."""

    own: Floats  # (blocks, effects, LANES) R's diagonal
    cross: Floats  # (blocks, outcomes, LANES) R's entry for a mean and its outcome's slope
    rotated: Floats  # (blocks, effects, columns, LANES)
    variance_design: Floats  # (blocks, 1 + variance covariates, LANES)
    remainder: Floats  # (outcomes, columns, columns) pooled cross-products
    remainder_count: Floats  # (outcomes,) values less rows of V, whose empty rows count as noise of size zero
    outcome: Ints  # (effects,)
    slope: Ints  # (outcomes,) an outcome without one points at any effect, with a `cross` of zero


def summarise(cohort: Cohort, effects: Effects) -> Sums:
    """Reduce the visits to sums, after which the cost no longer depends on their number."""
    people, num_outcomes, width = cohort.num_people, len(effects.sloped), cohort.design.shape[1] + 2
    own, cross = np.zeros((people, len(effects.outcome))), np.zeros((people, num_outcomes))
    rotated, remainder = np.zeros((*own.shape, width)), np.zeros((num_outcomes, width, width))
    for outcome, seen in enumerate(cohort.observed.T):
        person = cohort.person[seen]
        columns = np.column_stack([cohort.design[seen], cohort.years[seen], cohort.values[seen, outcome]])
        own[:, outcome], rotated[:, outcome] = _project_out(columns, 0, person, people)
        if (slope := effects.slope[outcome]) >= 0:
            cross[:, outcome] = rotated[:, outcome, -2]
            own[:, slope], rotated[:, slope] = _project_out(columns, -2, person, people)
        remainder[outcome] = columns.T @ columns
    packed = [into_lanes(array) for array in (own, cross, rotated, cohort.variance_design)]
    count = cohort.observed.sum(axis=0) - (1.0 + effects.sloped) * len(packed[0]) * LANES
    return Sums(packed[0], packed[1], packed[2], packed[3], remainder, count, effects.outcome, effects.slope.clip(0))


def _project_out(columns: Floats, along: int, person: Ints, people: int) -> tuple[Floats, Floats]:
    """One Gram-Schmidt step within each person, in place: the length of column `along`, and what lay along it."""
    length = np.sqrt(np.bincount(person, columns[:, along] ** 2, people))
    length[length < 1e-9] = 0  # rounding error, where all of a person's visits share one time
    direction = columns[:, along] / np.where(length > 0, length, np.inf)[person]
    parts = np.column_stack([np.bincount(person, direction * column, people) for column in columns.T])
    columns -= direction[:, None] * parts[person]
    return length, parts


def workspace(sums: Sums) -> Floats:
    """Scratch memory for `log_likelihood`; one thread's own."""
    size = max(len(sums.outcome), sums.rotated.shape[2], sums.variance_design.shape[1], 8) | 1  # odd: no cache clashes
    return aligned(5, size, size)


@kernel
def log_likelihood(
    own: Floats,
    cross: Floats,
    rotated: Floats,
    variance_design: Floats,
    remainder: Floats,
    remainder_count: Floats,
    outcome: Ints,
    slope: Ints,
    work: Floats,
    theta: Floats,
    covariance: Floats,
    d_theta: Floats,
    d_covariance: Floats,
) -> float:
    """The log likelihood, less `log(2 pi) / 2` a value, with its derivatives written to the `d_` arrays.

    `theta` starts with each outcome's coefficients (beta, then gamma), then holds sigma and tau. `covariance` is D;
    its derivative is half of `d_covariance + d_covariance.T`.
    """
    size, outcomes, width = len(outcome), len(slope), rotated.shape[2] - 1
    sigma_at, tau_at, zero = outcomes * width, outcomes * (width + 1), spread(0.0)
    for plane in range(D_COVARIANCE, VECTORS + 1):
        for i in range(work.shape[1]):
            for j in range(work.shape[2]):
                store(work, (plane, i, j), zero)
    deviance = 0.0

    for block in range(len(own)):
        log_variance = zero
        for c in range(variance_design.shape[1]):
            log_variance += load(variance_design, (block, c)) * theta[tau_at + c]
        store(work, (VECTORS, PERSON, 0), log_variance)
        for lane in range(LANES):
            work[VECTORS, PERSON, 0, lane] = math.exp(work[VECTORS, PERSON, 0, lane])
        shift_variance = load(work, (VECTORS, PERSON, 0))

        # Row by row: V, its factors L P L' (L in MATRIX's lower half, L P in its upper half), and L^-1 residual.
        determinant, squares = spread(1.0), zero
        for i in range(size):
            k, own_i = outcome[i], load(own, (block, i))
            cross_i = load(cross, (block, i)) if i < outcomes else zero
            shift_i = own_i * theta[k * width + width - 1] if i < outcomes else zero
            store(work, (VECTORS, SHIFT, i), shift_i)
            store(work, (VECTORS, PULL, i), zero)
            shift_i *= shift_variance
            residual, entry = load(rotated, (block, i, width)), zero
            for c in range(width):
                residual -= load(rotated, (block, i, c)) * theta[k * width + c]
            for j in range(i + 1):
                entry = (own_i * covariance[i, j] + cross_i * covariance[slope[k], j]) * load(own, (block, j))
                if j < outcomes:
                    with_slope = own_i * covariance[i, slope[j]] + cross_i * covariance[slope[k], slope[j]]
                    entry += with_slope * load(cross, (block, j)) + shift_i * load(work, (VECTORS, SHIFT, j))
                for c in range(j):
                    entry -= load(work, (MATRIX, c, i)) * load(work, (MATRIX, j, c))
                if j < i:
                    factor = entry * load(work, (VECTORS, PIVOT, j))
                    store(work, (MATRIX, j, i), entry)
                    store(work, (MATRIX, i, j), factor)
                    residual -= factor * load(work, (VECTORS, RESIDUAL, j))
            entry += theta[sigma_at + k] * theta[sigma_at + k]
            pivot = 1.0 / entry
            store(work, (VECTORS, PIVOT, i), pivot)
            store(work, (VECTORS, RESIDUAL, i), residual)
            determinant *= entry
            squares += residual * residual * pivot
        store(work, (VECTORS, PERSON, 0), determinant)
        deviance += total(squares)
        for lane in range(LANES):
            deviance += math.log(work[VECTORS, PERSON, 0, lane])

        # From the last row up: V^-1 residual, V^-1, and their share of each derivative through
        # Q = V^-1 residual residual' V^-1 - V^-1, which is twice the derivative by V.
        for j in range(size - 1, -1, -1):
            k, own_j, pivot = outcome[j], load(own, (block, j)), load(work, (VECTORS, PIVOT, j))
            solved = load(work, (VECTORS, RESIDUAL, j)) * pivot
            for c in range(j + 1, size):
                solved -= load(work, (MATRIX, c, j)) * load(work, (VECTORS, RESIDUAL, c))
            store(work, (VECTORS, RESIDUAL, j), solved)
            for c in range(width):
                add_to(work, (D_COEFFICIENTS, k, c), solved * load(rotated, (block, j, c)))
            for i in range(size - 1, j - 1, -1):
                inverse = pivot if i == j else zero
                for c in range(j + 1, size):
                    inverse -= load(work, (MATRIX, c, j)) * load(work, (INVERSE, i, c))
                store(work, (INVERSE, i, j), inverse)
                store(work, (INVERSE, j, i), inverse)
                q = solved * load(work, (VECTORS, RESIDUAL, i)) - inverse
                if i == j:
                    add_to(work, (VECTORS, D_NOISE, k), q)
                    q *= 0.5
                by_own = q * load(own, (block, i))
                add_to(work, (D_COVARIANCE, i, j), by_own * own_j)
                if j < outcomes:
                    cross_j = load(cross, (block, j))
                    add_to(work, (D_COVARIANCE, i, slope[j]), by_own * cross_j)
                    if i < outcomes:
                        by_cross = q * load(cross, (block, i))
                        add_to(work, (D_COVARIANCE, slope[i], j), by_cross * own_j)
                        add_to(work, (D_COVARIANCE, slope[i], slope[j]), by_cross * cross_j)
                        add_to(work, (VECTORS, PULL, i), q * load(work, (VECTORS, SHIFT, j)))
                        add_to(work, (VECTORS, PULL, j), q * load(work, (VECTORS, SHIFT, i)))
        d_log_variance = zero
        for k in range(outcomes):
            pull = shift_variance * load(work, (VECTORS, PULL, k))
            add_to(work, (VECTORS, D_GAMMA, k), pull * load(own, (block, k)))
            d_log_variance += pull * load(work, (VECTORS, SHIFT, k))
        for c in range(variance_design.shape[1]):
            add_to(work, (VECTORS, D_TAU, c), d_log_variance * load(variance_design, (block, c)))

    for k in range(outcomes):
        sigma, pooled = theta[sigma_at + k], remainder[k, width, width]
        for c in range(width):
            product = remainder[k, c, width]
            for j in range(width):
                product -= remainder[k, c, j] * theta[k * width + j]
            pooled -= theta[k * width + c] * (product + remainder[k, c, width])
            d_theta[k * width + c] = total(load(work, (D_COEFFICIENTS, k, c))) + product / (sigma * sigma)
        d_theta[k * width + width - 1] += total(load(work, (VECTORS, D_GAMMA, k)))
        pooled /= sigma * sigma
        deviance += pooled + 2 * remainder_count[k] * math.log(sigma)
        d_theta[sigma_at + k] = sigma * total(load(work, (VECTORS, D_NOISE, k))) + (pooled - remainder_count[k]) / sigma
    for c in range(variance_design.shape[1]):
        d_theta[tau_at + c] = 0.5 * total(load(work, (VECTORS, D_TAU, c)))
    for i in range(size):
        for j in range(size):
            d_covariance[i, j] = total(load(work, (D_COVARIANCE, i, j)))
    return -0.5 * deviance
