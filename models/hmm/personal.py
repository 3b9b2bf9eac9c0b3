"""The posterior of the personal effects given the states, and each case's expected log density under it.

An effect's multiplier, 1 or the dose, is entry `size + power` of a case's values. The effects' covariance matters only
through its *spreads*: for each pair of effects, the packed triangle that the product of their multipliers adds to the
case's second moments. There are at most two effects, and pair n is of effects `(n + 1) // 2` and `n // 2`.
"""

from typing import NamedTuple

import numpy as np

from nigra.models.compiled import fast_kernel
from nigra.models.frames import Floats, Ints
from nigra.models.hmm.batches import Batches, Room
from nigra.models.hmm.linalg import add_product, four_products, invert, log_products, multiply_lower
from nigra.models.hmm.parameters import Parameters
from nigra.models.hmm.sequences import Sequences
from nigra.models.lanes import LANES, add_to, load, spread, store


class Effects(NamedTuple):
    means: Floats  # (people, effects, size)
    variances: Floats  # (people, effects, size)
    divergences: Floats  # (people,): from the prior
    spreads: Floats  # (blocks, pairs, triangle, LANES)


def densities_of(parameters: Parameters, data: Sequences) -> tuple[Floats, Floats]:
    """Each pattern's and state's precision, as in `Evidence.precisions`, and its log density, as in `_forms`."""
    precisions, normalisers = data.evidence.precisions(parameters.covariances)
    return precisions, _forms(parameters.means, parameters.drug_effects, precisions, normalisers)


def infer_effects(
    parameters: Parameters, data: Sequences, precisions: Floats, forms: Floats, weights: Floats, room: Room
) -> tuple[Effects, Floats]:
    """The posterior, and the (cases, states) log densities."""
    (effects, size), states, batches = parameters.personal_variances.shape, parameters.num_states, data.batches
    length, pairs = effects * size, effects * (effects + 1) // 2
    emission = parameters.means, parameters.drug_effects, precisions
    result = Effects(
        np.empty((data.num_people, effects, size)),
        np.empty((data.num_people, effects, size)),
        np.empty(data.num_people),
        room("spreads", len(batches.groups) - 1, pairs, size * (size + 1) // 2),
    )
    scratch = (
        room("matrix", length, length),
        room("vectors", 4, length),
        room("shares", batches.longest, states),
        room("vector", size + 2),
        room("pairs", pairs, states),
    )
    densities, prior = np.empty_like(weights), parameters.personal_variances.ravel()
    _infer_blocks(batches, emission, forms, prior, parameters.dose_powers, weights, scratch, result, densities)
    return result, densities


@fast_kernel
def _forms(means: Floats, drug_effects: Floats, precisions: Floats, normalisers: Floats) -> Floats:
    """Each pattern's and state's log density, as the coefficients of the packed products of a case's values."""
    patterns, states, size, _ = precisions.shape
    forms = np.zeros((patterns, states, (size + 2) * (size + 3) // 2))
    ones, doses = size * (size + 1) // 2, (size + 1) * (size + 2) // 2  # where the last two rows start
    for pattern in range(patterns):
        for state in range(states):
            form, precision = forms[pattern, state], precisions[pattern, state]
            form[ones + size] = normalisers[pattern, state]
            for row in range(size):
                first, mean, effect = row * (row + 1) // 2, 0.0, 0.0
                for column in range(size):
                    mean += precision[row, column] * means[state, column]
                    effect += precision[row, column] * drug_effects[state, column]
                for column in range(row):
                    form[first + column] = -precision[row, column]
                form[first + row], form[ones + row], form[doses + row] = -precision[row, row] / 2, mean, effect
                form[ones + size] -= mean * means[state, row] / 2
                form[doses + size] -= mean * drug_effects[state, row]
                form[doses + size + 1] -= effect * drug_effects[state, row] / 2
    return forms


@fast_kernel
def _infer_blocks(
    batches: Batches,
    emission: tuple[Floats, ...],
    forms: Floats,
    prior: Floats,
    powers: Ints,
    weights: Floats,
    scratch: tuple[Floats, ...],
    effects: Effects,
    densities: Floats,
) -> None:
    matrix, vectors, shares, vector, pairs = scratch
    pull, mean, pivots, variances, size = vectors[0], vectors[1], vectors[2], vectors[3], len(vector) - 2
    for block in range(len(batches.groups) - 1):
        groups, spreads = range(batches.groups[block], batches.groups[block + 1]), effects.spreads[block]
        for row in range(len(prior)):
            store(pull, (row,), 0.0)
            store(variances, (row,), prior[row])
            for column in range(row):
                store(matrix, (row, column), 0.0)
            store(matrix, (row, row), 1 / prior[row])
        for group in groups:
            gather(batches, group, weights, shares)
            _add_information(batches, group, emission, powers, shares, vector, pairs, matrix, pull)
        invert(matrix, pivots)
        multiply_lower(matrix, pull, mean, len(mean))
        _unseat(batches.people[block * LANES : (block + 1) * LANES], variances, mean, matrix, pivots, effects)
        for pair in range(len(spreads)):
            top, left = (pair + 1) // 2 * size, pair // 2 * size
            for row in range(size):
                for column in range(row + 1):
                    value = load(matrix, (top + row, left + column))
                    if top != left:
                        value += load(matrix, (top + column, left + row))
                    store(spreads, (pair, row * (row + 1) // 2 + column), value)
        for group in groups:
            form = forms[batches.patterns[group]]
            _fill_densities(batches, group, form, powers, mean, spreads, vector, shares, pairs, densities)


@fast_kernel
def _unseat(people: Ints, prior: Floats, mean: Floats, covariance: Floats, pivots: Floats, effects: Effects) -> None:
    """Copy the posterior of a block's `people` out of the lanes."""
    means, variances, divergences, _ = effects
    size, log_ratios = means.shape[2], np.empty(LANES)
    log_products(pivots, prior, log_ratios)
    for lane in range(len(people)):
        person, divergence = people[lane], log_ratios[lane]
        for effect in range(means.shape[1]):
            for axis in range(size):
                row = effect * size + axis
                centre, variance = mean[row, lane], covariance[row, row, lane]
                means[person, effect, axis], variances[person, effect, axis] = centre, variance
                divergence += (centre**2 + variance) / prior[row, lane] - 1
        divergences[person] = divergence / 2


@fast_kernel
def gather(batches: Batches, group: int, weights: Floats, shares: Floats) -> None:
    """Fill in `shares` (slots, states, LANES) with the weights of a group's cases."""
    cases = batches.cases[batches.slots[group] : batches.slots[group + 1]]
    for slot in range(len(cases)):
        for state in range(weights.shape[1]):
            store(shares, (slot, state), 0.0)
        for lane in range(LANES):
            case = cases[slot, lane]
            if case >= 0:
                for state in range(weights.shape[1]):
                    shares[slot, state, lane] = weights[case, state]


@fast_kernel
def pair_weights(values: Floats, powers: Ints, shares: Floats, result: Floats) -> None:
    """Fill in (pairs, states, LANES) with each pair's multipliers, weighted and summed over a group's slots."""
    size = values.shape[1] - 2
    for pair in range(len(result)):
        one, other = size + powers[(pair + 1) // 2], size + powers[pair // 2]
        for state in range(result.shape[1]):
            weight = spread(0.0)
            for slot in range(len(values)):
                weight += load(shares, (slot, state)) * load(values, (slot, one)) * load(values, (slot, other))
            store(result, (pair, state), weight)


@fast_kernel
def _add_information(
    batches: Batches,
    group: int,
    emission: tuple[Floats, ...],
    powers: Ints,
    shares: Floats,
    vector: Floats,
    pairs: Floats,
    matrix: Floats,
    pull: Floats,
) -> None:
    """Add a group's cases to the precision `matrix` of the effects, and to `pull`, the precision times the mean."""
    means, drug_effects, precisions = emission[0], emission[1], emission[2][batches.patterns[group]]
    values, (states, size) = batches.values[batches.slots[group] : batches.slots[group + 1]], means.shape
    for effect in range(len(powers)):
        for state in range(states):
            for row in range(0, size + 2, 4):
                rows = row, min(row + 1, size + 1), min(row + 2, size + 1), min(row + 3, size + 1)
                a = b = c = d = spread(0.0)
                for slot in range(len(values)):
                    weight = load(shares, (slot, state)) * load(values, (slot, size + powers[effect]))
                    a += weight * load(values, (slot, rows[0]))
                    b += weight * load(values, (slot, rows[1]))
                    c += weight * load(values, (slot, rows[2]))
                    d += weight * load(values, (slot, rows[3]))
                for step, value in enumerate((a, b, c, d)):
                    store(vector, (rows[step],), value)
            count, dose = load(vector, (size,)), load(vector, (size + 1,))
            for row in range(size):
                store(
                    vector, (row,), load(vector, (row,)) - means[state, row] * count - drug_effects[state, row] * dose
                )
            add_product(precisions[state], vector[:size], pull[effect * size :])
    pair_weights(values, powers, shares, pairs)
    for pair in range(len(pairs)):
        top, left = (pair + 1) // 2 * size, pair // 2 * size
        for row in range(size):
            for column in range(row + 1 if top == left else size):
                entry = load(matrix, (top + row, left + column))
                for state in range(states):
                    entry += precisions[state, row, column] * load(pairs, (pair, state))
                store(matrix, (top + row, left + column), entry)


@fast_kernel
def _fill_densities(
    batches: Batches,
    group: int,
    coefficients: Floats,
    powers: Ints,
    mean: Floats,
    spreads: Floats,
    vector: Floats,
    found: Floats,
    traces: Floats,
    densities: Floats,
) -> None:
    values, size, last = batches.values, len(vector) - 2, len(coefficients) - 1
    for pair in range(len(spreads)):
        for state in range(last + 1):
            store(traces, (pair, state), 0.0)
        add_product(coefficients, spreads[pair], traces[pair])
    for slot in range(batches.slots[group], batches.slots[group + 1]):
        for row in range(size + 2):
            value = load(values, (slot, row))
            for effect in range(len(powers) if row < size else 0):
                value -= load(values, (slot, size + powers[effect])) * load(mean, (effect * size + row,))
            store(vector, (row,), value)
        for state in range(0, last + 1, 4):
            first = second = third = fourth = spread(0.0)
            for row in range(size + 2):
                a, b, c, d = four_products(coefficients, state, row * (row + 1) // 2, vector, row + 1)
                value = load(vector, (row,))
                first, second, third, fourth = (
                    first + a * value,
                    second + b * value,
                    third + c * value,
                    fourth + d * value,
                )
            for step, density in enumerate((first, second, third, fourth)):
                store(found, (0, min(state + step, last)), density)
        for pair in range(len(spreads)):
            both = load(values, (slot, size + powers[(pair + 1) // 2])) * load(values, (slot, size + powers[pair // 2]))
            for state in range(last + 1):
                add_to(found, (0, state), both * load(traces, (pair, state)))
        for lane in range(LANES):
            case = batches.cases[slot, lane]
            if case >= 0:
                for state in range(last + 1):
                    densities[case, state] = found[0, state, lane]
