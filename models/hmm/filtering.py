"""States as of each visit, and in hindsight.

The filter carries one Gaussian belief about the personal effects for each state. Where paths meet, their beliefs are
merged by matching moments (the interacting multiple model filter), so nothing from a later visit is ever used. It is
exact without personal effects, and at a person's first visit.
"""

from dataclasses import dataclass

import numpy as np

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.chain import FLOOR, forward_backward, powers, viterbi
from nigra.models.hmm.linalg import kernel
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.sequences import Sequences


@dataclass(frozen=True)
class Filtered:
    """Beliefs after each visit, given the person's visits so far."""

    probabilities: Floats  # (visits, states)
    log_emission: Floats  # (visits, states): the visit's log density given the state and the earlier visits
    log_likelihood: Floats  # (visits,): its log density given the earlier visits
    distance: Floats  # (visits,): its squared Mahalanobis distance from the nearest state
    means: Floats  # (kept visits, states, effects * size): of the personal effects, given the state
    covariances: Floats  # (kept visits, states, effects * size, effects * size)


def run_filter(parameters: Parameters, data: Sequences, keep: Ints | None = None) -> Filtered:
    """Filter everybody, and keep the personal effects at the distinct visits `keep`."""
    visits, states, length = len(data.steps), parameters.num_states, parameters.personal_variances.size
    keep = np.arange(0) if keep is None else keep
    slots = np.full(visits, -1)
    slots[keep] = np.arange(len(keep))
    by_visit = np.empty((visits, states)), np.empty((visits, states)), np.empty(visits), np.full(visits, np.inf)
    kept = np.empty((len(keep), states, length)), np.empty((len(keep), states, length, length))
    end = 0
    for part in data.parts:
        span = slice(end, end := end + len(part.steps))
        gaps, gap = part.gaps
        _filter_people(
            (part.starts, part.cases, gap, part.evidence.pattern, slots[span]),
            (part.evidence.points, part.doses, parameters.design(part.doses)),
            (parameters.means, parameters.drug_effects, *part.evidence.precisions(parameters.covariances)),
            (parameters.initial, powers(parameters.transition, gaps), parameters.personal_variances.ravel()),
            (*(result[span] for result in by_visit), *kept),
        )
    return Filtered(*by_visit, *kept)


def look_back(parameters: Parameters, data: Sequences, filtered: Filtered) -> tuple[Floats, Ints]:
    """State probabilities and the most probable path given all of each person's visits, by Kim's backward pass.

    The factorised posterior of training is as often right, but surer than it should be.
    """
    gaps, gap = data.gaps
    chain = parameters.initial, powers(parameters.transition, gaps), gap, filtered.log_emission
    return forward_backward(data.starts, np.arange(len(gap) + 1), *chain, data.room)[0], viterbi(data.starts, *chain)


@kernel
def _filter_people(
    index: tuple[Ints, ...],
    observed: tuple[Floats, ...],
    emission: tuple[Floats, ...],
    chain: tuple[Floats, ...],
    results: tuple[Floats, ...],
) -> None:
    starts, cases, gap, pattern, slots = index
    points, doses, design = observed
    state_means, drug_effects, precisions, normalisers = emission
    initial, moves, prior = chain
    probabilities, log_emission, log_likelihood, distance, kept_means, kept_covariances = results
    (states, size), length = state_means.shape, len(prior)
    means, covariances = np.empty((states, length)), np.empty((states, length, length))
    shares, predicted, residual = np.empty(states), np.empty(states), np.empty(size)
    for person in range(len(starts) - 1):
        means.fill(0.0)
        covariances.fill(0.0)
        for state in range(states):
            for row in range(length):
                covariances[state, row, row] = prior[row]
        for visit in range(starts[person], starts[person + 1]):
            first, count = cases[visit], cases[visit + 1] - cases[visit]
            new_means, new_covariances = np.empty((count, length)), np.empty((count, length, length))
            densities, peak = np.empty(count), -np.inf
            # Downward, because a state is reached only from itself and lower ones, whose beliefs are still the old.
            for state in range(states - 1, -1, -1):
                predicted[state] = initial[state]
                if visit > starts[person]:
                    for source in range(state + 1):
                        shares[source] = probabilities[visit - 1, source] * moves[gap[visit], source, state]
                    shares[state] = max(shares[state], FLOOR)
                    predicted[state] = _merge(shares[: state + 1], means, covariances, means[state], covariances[state])
                top, precision = -np.inf, precisions[pattern[visit], state]
                for case in range(count):
                    for row in range(size):
                        expected = state_means[state, row] + drug_effects[state, row] * doses[first + case]
                        residual[row] = points[visit, row] - expected
                    _merge(np.ones(1), means[state:], covariances[state:], new_means[case], new_covariances[case])
                    square, widening = _observe(
                        residual, precision, design[first + case], new_means[case], new_covariances[case]
                    )
                    distance[visit] = min(distance[visit], square)
                    densities[case] = -(square + widening) / 2
                    top = max(top, densities[case])
                for case in range(count):
                    densities[case] = np.exp(densities[case] - top) / count
                total = _merge(densities, new_means, new_covariances, means[state], covariances[state])
                log_emission[visit, state] = normalisers[pattern[visit], state] + top + np.log(total)
                peak = max(peak, log_emission[visit, state])
                if slots[visit] >= 0:
                    kept_mean, kept_covariance = kept_means[slots[visit], state], kept_covariances[slots[visit], state]
                    _merge(np.ones(1), means[state:], covariances[state:], kept_mean, kept_covariance)
            total = 0.0
            for state in range(states):
                predicted[state] *= np.exp(log_emission[visit, state] - peak)
                total += predicted[state]
            for state in range(states):
                probabilities[visit, state] = max(predicted[state] / total, FLOOR)
            log_likelihood[visit] = peak + np.log(total)


@kernel
def _merge(weights: Floats, means: Floats, covariances: Floats, mean: Floats, covariance: Floats) -> float:
    """Fill in the moments of a mixture, which may overwrite its last component's, and return the total weight."""
    length, last, total = len(mean), len(weights) - 1, weights[-1]
    target, source = covariance.reshape(length * length), covariances[last].reshape(length * length)
    for entry in range(length * length):
        target[entry] = source[entry]
    for row in range(length):
        mean[row] = means[last, row]
    for component in range(last):
        total += weights[component]
        if weights[component] <= 1e-12 * total:
            continue
        share = weights[component] / total
        for row in range(length):
            apart = (1 - share) * (means[component, row] - mean[row])
            for column in range(length):
                spread = covariances[component, row, column] + apart * (means[component, column] - mean[column])
                covariance[row, column] += share * (spread - covariance[row, column])
        for row in range(length):
            mean[row] += share * (means[component, row] - mean[row])
    return float(total)


@kernel
def _observe(
    residual: Floats, precision: Floats, design: Floats, mean: Floats, covariance: Floats
) -> tuple[float, float]:
    """Update a belief about the personal effects with one visit, in place.

    Returns the visit's squared distance from what was expected, and what the belief's own uncertainty adds to the
    log determinant of its covariance.
    """
    size, effects, length = len(residual), len(design), len(mean)
    pull, square = np.empty(length), 0.0
    for effect in range(effects):
        for row in range(size):
            residual[row] -= design[effect] * mean[effect * size + row]
    for row in range(size):
        total = 0.0
        for column in range(size):
            total += precision[row, column] * residual[column]
        square += total * residual[row]
        for effect in range(effects):
            pull[effect * size + row] = design[effect] * total
    if not effects or (effects == 1 and design[0] == 0):
        return square, 0.0
    widening = invert(covariance)
    for effect in range(effects):
        for other in range(effects):
            for row in range(size):
                target, factor = covariance[effect * size + row, other * size :], design[effect] * design[other]
                for column in range(size):
                    target[column] += factor * precision[row, column]
    widening += invert(covariance)
    for row in range(length):
        total = 0.0
        for column in range(length):
            total += covariance[row, column] * pull[column]
        mean[row] += total
        square -= total * pull[row]
    return square, widening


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
