"""The E-step: each person's posterior as q(states, doses) q(personal effects).

A case's expected log density is linear in the second moments of `(point - personal part, 1, dose)`, and so is all
that the M-step needs. Both are therefore single long loops over those moments, packed as a lower triangle.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.chain import forward_backward, powers, step_counts
from nigra.models.hmm.linalg import invert, kernel
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.sequences import Sequences

NEGLIGIBLE = 1e-10
SETTLED = 1e-4


@dataclass(frozen=True)
class Posterior:
    """What is believed about each person, and the sums over people that the M-step needs."""

    weights: Floats  # (cases, states): P(state, dose | all the person's visits)
    log_emission: Floats  # (visits, states)
    bounds: Floats  # (people,): a lower bound of each log likelihood, exact without personal effects
    personal_means: Floats  # (people, effects, size)
    personal_variances: Floats  # (people, effects, size)
    moves: Floats  # (states, states): expected single steps
    moments: Floats  # (states, size + 2, size + 2): expected sums of squares of (x's residual, 1, dose)


def infer(parameters: Parameters, data: Sequences, weights: Floats, sweeps: int = 1) -> Posterior:
    """Update the personal effects from `weights` and then the states, up to `sweeps` times; with 0, keep the states."""
    shares = np.split(weights.copy(), np.cumsum([len(part.doses) for part in data.parts[:-1]], dtype=int))
    results = [_infer(parameters, part, share, sweeps) for part, share in zip(data.parts, shares, strict=True)]
    *by_person, moves, moments = zip(*results, strict=True)
    return Posterior(*map(np.concatenate, by_person), np.sum(moves, axis=0), np.sum(moments, axis=0))  # type: ignore[call-arg]


@cache
def _triangle(size: int) -> tuple[Ints, Floats, Ints]:
    """Where a flat symmetric matrix has its packed entries, how often each occurs, and the way back."""
    rows, columns = np.tril_indices(size)
    place = np.empty((size, size), dtype=np.int64)
    place[rows, columns] = place[columns, rows] = np.arange(len(rows))
    return rows * size + columns, 2.0 - (rows == columns), place


def _infer(parameters: Parameters, data: Sequences, weights: Floats, sweeps: int) -> tuple[Floats, ...]:
    states, size = parameters.means.shape
    packed, repeats, unpacked = _triangle(size + 2)
    precisions, normalisers = data.evidence.precisions(parameters.covariances)
    to_residual = np.tile(np.eye(size + 2), (states, 1, 1))
    to_residual[:, :size, size], to_residual[:, :size, size + 1] = -parameters.means, -parameters.drug_effects
    quadratic = to_residual[:, :size].mT @ precisions @ to_residual[:, :size]
    quadratic[..., size, size] -= 2 * normalisers
    coefficients = quadratic.reshape(-1, states, (size + 2) ** 2).take(packed, axis=2) * (-repeats / 2)

    gaps, gap = data.gaps
    moves = powers(parameters.transition, gaps)
    flows, sums = np.zeros_like(moves), np.zeros_like(coefficients)
    log_emission, bounds = np.zeros((len(gap), states)), np.zeros(data.num_people)
    means, variances = np.zeros((2, data.num_people, *parameters.personal_variances.shape))
    _sweep_people(
        (data.starts, data.cases, data.visit, gap, data.evidence.pattern),
        (data.evidence.points, data.doses, parameters.design(data.doses)),
        (parameters.means, parameters.drug_effects, precisions, parameters.personal_variances.ravel()),
        (parameters.initial, moves, coefficients),
        (weights, log_emission, bounds, means, variances, flows, sums),
        sweeps,
    )

    # From the moments of the points to those of x, which each pattern sees only in part.
    seen = to_residual @ sums.take(unpacked, axis=2) @ to_residual.mT
    gain = np.zeros_like(seen)
    gain[..., :size, :size] = parameters.covariances @ precisions
    gain[..., size:, size:] = np.eye(2)
    moments = (gain @ seen @ gain.mT).sum(axis=0)
    unseen = np.einsum("pk,pkij->kij", seen[..., size, size], np.eye(size) - gain[..., :size, :size])
    moments[:, :size, :size] += unseen @ parameters.covariances
    return weights, log_emission, bounds, means, variances, step_counts(parameters.transition, gaps, flows), moments


@kernel
def _sweep_people(
    index: tuple[Ints, ...],
    observed: tuple[Floats, ...],
    emission: tuple[Floats, ...],
    chain: tuple[Floats, ...],
    results: tuple[Floats, ...],
    sweeps: int,
) -> None:
    starts, cases, visit_of, gap, pattern = index
    initial, moves, coefficients = chain
    weights, log_emission, bounds, means, variances, flows, sums = results
    _, states, length = coefficients.shape
    _, effects, size = means.shape
    mean, covariance = np.empty(effects * size), np.empty((effects * size, effects * size))
    for person in range(len(bounds)):
        first, end = starts[person], starts[person + 1]
        low, high = cases[first], cases[end]
        moments, densities = np.empty((high - low, length)), np.empty((high - low, states))
        posterior = np.empty((end - first, states))
        for _ in range(max(sweeps, 1)):
            divergence = _personal_effects(low, high, visit_of, pattern, observed, emission, weights, mean, covariance)
            _second_moments(low, visit_of, observed, mean, covariance, moments)
            if not sweeps:
                break
            for visit in range(first, end):
                begin, stop = cases[visit] - low, cases[visit + 1] - low
                for case in range(begin, stop):
                    _products(coefficients[pattern[visit]], moments[case], densities[case])
                for state in range(states):
                    peak = -np.inf
                    for case in range(begin, stop):
                        peak = max(peak, densities[case, state])
                    if stop - begin == 1:
                        densities[begin, state] = 1.0
                    else:
                        total = 0.0
                        for case in range(begin, stop):
                            densities[case, state] = np.exp(densities[case, state] - peak)
                            total += densities[case, state]
                        for case in range(begin, stop):
                            densities[case, state] /= total
                        peak += np.log(total / (stop - begin))
                    log_emission[visit, state] = peak
            bound = forward_backward(initial, moves, gap[first:end], log_emission[first:end], posterior, flows)
            bounds[person], change = bound - divergence, 0.0
            for case in range(low, high):
                for state in range(states):
                    weight = posterior[visit_of[case] - first, state] * densities[case - low, state]
                    change = max(change, abs(weight - weights[case, state]))
                    weights[case, state] = weight
            if change < SETTLED:
                break
        for entry in range(effects * size):
            means[person, entry // size, entry % size] = mean[entry]
            variances[person, entry // size, entry % size] = covariance[entry, entry]
        for case in range(low, high):
            for state in range(states):
                weight = weights[case, state]
                if weight > NEGLIGIBLE:
                    target, moment = sums[pattern[visit_of[case]], state], moments[case - low]
                    for entry in range(length):
                        target[entry] += weight * moment[entry]


@kernel
def _products(matrix: Floats, vector: Floats, result: Floats) -> None:
    """Fill in `matrix @ vector`, four rows at a time so that they share each load of the vector."""
    last = len(matrix) - 1
    for i in range(0, last + 1, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        first, second, third, fourth = matrix[i], matrix[j], matrix[k], matrix[m]
        a = b = c = d = 0.0
        for entry in range(len(vector)):
            a += first[entry] * vector[entry]
            b += second[entry] * vector[entry]
            c += third[entry] * vector[entry]
            d += fourth[entry] * vector[entry]
        result[i], result[j], result[k], result[m] = a, b, c, d


@kernel
def _personal_effects(
    low: int,
    high: int,
    visit_of: Ints,
    pattern: Ints,
    observed: tuple[Floats, ...],
    emission: tuple[Floats, ...],
    weights: Floats,
    mean: Floats,
    covariance: Floats,
) -> float:
    """Fill in the posterior of the person with cases `low:high`, and return its divergence from the prior."""
    points, doses, design = observed
    means, drug_effects, precisions, prior = emission
    (states, size), effects = means.shape, design.shape[1]
    blocks, pull = np.zeros((effects * effects, size * size)), np.zeros(len(mean))
    residual, weighted = np.empty(size), np.empty(size)
    for case in range(low, high):
        visit = visit_of[case]
        if not effects or (effects == 1 and design[case, 0] == 0):
            continue
        for state in range(states):
            weight = weights[case, state]
            if weight <= NEGLIGIBLE:
                continue
            precision = precisions[pattern[visit], state]
            for row in range(size):
                residual[row] = points[visit, row] - means[state, row] - drug_effects[state, row] * doses[case]
            _products(precision, residual, weighted)
            for effect in range(effects):
                for row in range(size):
                    pull[effect * size + row] += weight * design[case, effect] * weighted[row]
            flat = precision.reshape(size * size)
            for pair in range(effects * effects):
                block, factor = blocks[pair], weight * design[case, pair // effects] * design[case, pair % effects]
                for entry in range(size * size):
                    block[entry] += factor * flat[entry]
    for row in range(len(mean)):
        for effect in range(effects):
            source, target = (
                blocks[row // size * effects + effect, row % size * size :],
                covariance[row, effect * size :],
            )
            for column in range(size):
                target[column] = source[column]
        covariance[row, row] += 1 / prior[row]
    divergence = invert(covariance)
    for row in range(len(mean)):
        total = 0.0
        for column in range(len(mean)):
            total += covariance[row, column] * pull[column]
        mean[row] = total
        divergence += (total**2 + covariance[row, row]) / prior[row] + np.log(prior[row]) - 1
    return divergence / 2


@kernel
def _second_moments(
    low: int, visit_of: Ints, observed: tuple[Floats, ...], mean: Floats, covariance: Floats, moments: Floats
) -> None:
    """Fill in the packed second moments of one person's cases, which start at `low`."""
    points, doses, design = observed
    size, effects = points.shape[1], design.shape[1]
    length = size * (size + 1) // 2
    spread, vector = np.empty((effects * effects, length)), np.ones(size + 2)
    for pair in range(effects * effects):
        for row in range(size):
            source = covariance[pair // effects * size + row, pair % effects * size :]
            target = spread[pair, row * (row + 1) // 2 :]
            for column in range(row + 1):
                target[column] = source[column]
    for case in range(low, low + len(moments)):
        moment = moments[case - low]
        for row in range(size):
            vector[row] = points[visit_of[case], row]
            for effect in range(effects):
                vector[row] -= design[case, effect] * mean[effect * size + row]
        vector[size + 1] = doses[case]
        for row in range(size + 2):
            target, factor = moment[row * (row + 1) // 2 :], vector[row]
            for column in range(row + 1):
                target[column] = factor * vector[column]
        for pair in range(effects * effects):
            source, factor = spread[pair], design[case, pair // effects] * design[case, pair % effects]
            for entry in range(length):
                moment[entry] += factor * source[entry]
