"""The filter's arithmetic, with one person in each lane. No lane affects another, so no score depends on the batch."""

from typing import NamedTuple

import numpy as np

from nigra.models.compiled import fast_kernel
from nigra.models.frames import Floats, Ints
from nigra.models.hmm.chain import FLOOR
from nigra.models.hmm.linalg import invert, log_products, multiply_lower
from nigra.models.lanes import LANES, add_to, load, spread, store


class Beliefs(NamedTuple):
    """A mixture of normal beliefs about the personal effects. Covariances are lower triangles."""

    weights: Floats  # (components, LANES)
    means: Floats  # (components, effects * size, LANES)
    covariances: Floats  # (components, effects * size, effects * size, LANES)


class Visit(NamedTuple):
    """What one case says in one state, and room to work on it."""

    residual: Floats  # (size, LANES): from the state's mean at that dose
    weighted: Floats  # (size, LANES)
    precision: Floats  # (size, size, LANES)
    design: Floats  # (effects, LANES)
    pull: Floats  # (effects * size, LANES)
    pivots: Floats  # (2, effects * size, LANES): of the covariance before, and of the precision after
    square: Floats  # (1, LANES): the squared distance from what was expected


@fast_kernel
def filter_people(
    index: tuple[Ints, ...],
    observed: tuple[Floats, ...],
    emission: tuple[Floats, ...],
    chain: tuple[Floats, ...],
    results: tuple[Floats, ...],
    scratch: tuple[Beliefs, Beliefs, Beliefs, Visit],
) -> None:
    """Fill in the arrays of `Filtered`."""
    seats, starts, cases, gap, pattern, slots = index
    initial, moves, prior = chain
    by_state, merged, by_case, seen = scratch
    states, visits = len(initial), np.empty(LANES, dtype=np.int64)
    believed, predicted, found = np.empty((states, LANES)), np.empty((states, LANES)), np.empty((states, LANES))
    nearest, widening = np.empty(LANES), np.empty(LANES)
    for block in range(len(seats)):
        people, longest = seats[block], 0
        for person in people:
            longest = max(longest, starts[person + 1] - starts[person])
        for state in range(states):
            for row in range(len(prior)):
                store(by_state.means, (state, row), 0.0)
                for column in range(row + 1):
                    store(by_state.covariances, (state, row, column), prior[row] if row == column else 0.0)
        for position in range(longest):
            most = int(np.int64(1))  # a literal 1 would have `_merge` compiled apart
            for lane in range(LANES):  # a person with no visits left repeats the last, and nothing is kept of that
                visits[lane] = min(starts[people[lane]] + position, starts[people[lane] + 1] - 1)
                most, nearest[lane] = max(most, cases[visits[lane] + 1] - cases[visits[lane]]), np.inf
            # Downward, because a state is reached only from itself and lower ones, whose beliefs are still the old.
            for state in range(states - 1, -1, -1):
                for lane in range(LANES):
                    for source in range(state + 1):
                        move = moves[gap[visits[lane]], source, state]
                        by_state.weights[source, lane] = believed[source, lane] * move if position else 0.0
                    by_state.weights[state, lane] += FLOOR if position else initial[state]
                _merge(by_state, state + 1, predicted[state:], merged.means[0], merged.covariances[0])
                invert(merged.covariances[0], seen.pivots[0])
                for case in range(most):
                    _read(visits, cases, pattern, state, case, observed, emission, seen)
                    _observe(
                        seen, merged.means[0], merged.covariances[0], by_case.means[case], by_case.covariances[case]
                    )
                    log_products(seen.pivots[0], seen.pivots[1], widening)
                    for lane in range(LANES):
                        nearest[lane] = min(nearest[lane], seen.square[0, lane])
                        by_case.weights[case, lane] = -(seen.square[0, lane] + widening[lane]) / 2
                for lane in range(LANES):
                    count = cases[visits[lane] + 1] - cases[visits[lane]]
                    found[state, lane] = emission[3][pattern[visits[lane]], state] + _weigh(
                        by_case.weights, lane, count
                    )
                _merge(by_case, most, seen.square, by_state.means[state], by_state.covariances[state])
            for lane in range(LANES):
                if visits[lane] == starts[people[lane]] + position:
                    _record(lane, visits[lane], slots[visits[lane]], predicted, found, by_state, believed, results)
                    results[3][visits[lane]] = nearest[lane]


@fast_kernel
def _read(
    visits: Ints,
    cases: Ints,
    pattern: Ints,
    state: int,
    number: int,
    observed: tuple[Floats, ...],
    emission: tuple[Floats, ...],
    seen: Visit,
) -> None:
    """Put each visit's case of that `number`, or else its last, into `seen`."""
    points, doses, design = observed
    means, drug_effects, precisions, _ = emission
    for lane in range(LANES):
        visit = visits[lane]
        case, kind = min(cases[visit] + number, cases[visit + 1] - 1), np.uint64(pattern[visit])
        for effect in range(design.shape[1]):
            seen.design[effect, lane] = design[case, effect]
        for row in range(points.shape[1]):
            seen.residual[row, lane] = points[visit, row] - means[state, row] - drug_effects[state, row] * doses[case]
            for column in range(row + 1):
                seen.precision[row, column, lane] = precisions[kind, state, row, column]


@fast_kernel
def _observe(seen: Visit, mean: Floats, precision: Floats, new_mean: Floats, new_covariance: Floats) -> None:
    """Fill in the belief after a visit, from its mean and precision before, and set `seen.square`."""
    size, effects, square = len(seen.residual), len(seen.design), spread(0.0)
    for effect in range(effects):
        for row in range(size):
            add_to(seen.residual, (row,), 0.0 - load(seen.design, (effect,)) * load(mean, (effect * size + row,)))
    multiply_lower(seen.precision, seen.residual, seen.weighted, size)
    for row in range(size):
        square += load(seen.weighted, (row,)) * load(seen.residual, (row,))
    for effect in range(effects):
        for row in range(size):
            place = effect * size + row
            store(seen.pull, (place,), load(seen.design, (effect,)) * load(seen.weighted, (row,)))
            for other in range(effect + 1):
                both = load(seen.design, (effect,)) * load(seen.design, (other,))
                for column in range(size if other < effect else row + 1):
                    entry, gain = (
                        (place, other * size + column),
                        load(seen.precision, (max(row, column), min(row, column))),
                    )
                    store(new_covariance, entry, load(precision, entry) + both * gain)
    invert(new_covariance, seen.pivots[1])
    multiply_lower(new_covariance, seen.pull, new_mean, len(mean))
    for row in range(len(mean)):
        square -= load(new_mean, (row,)) * load(seen.pull, (row,))
        add_to(new_mean, (row,), load(mean, (row,)))
    store(seen.square, (0,), square)


@fast_kernel
def _weigh(weights: Floats, lane: int, count: int) -> float:
    """Turn a lane's first `count` log densities into weights and clear the rest; return the log of their mean."""
    peak, total = -np.inf, 0.0
    for case in range(count):
        peak = max(peak, weights[case, lane])
    for case in range(len(weights)):
        weights[case, lane] = np.exp(weights[case, lane] - peak) if case < count else 0.0
        total += weights[case, lane]
    return float(peak + np.log(total / count))


@fast_kernel
def _merge(beliefs: Beliefs, count: int, total: Floats, mean: Floats, covariance: Floats) -> None:
    """Fill in the `total` weight and the moments of the first `count` components."""
    weights, means, covariances = beliefs
    whole = spread(0.0)
    for component in range(count):
        whole += load(weights, (component,))
    store(total, (0,), whole)
    for component in range(count):
        store(weights, (component,), load(weights, (component,)) / whole)
    for row in range(len(mean)):
        centre = spread(0.0)
        for component in range(count):
            centre += load(weights, (component,)) * load(means, (component, row))
        store(mean, (row,), centre)
        for column in range(row + 1):
            entry, other = spread(0.0), load(mean, (column,))
            for component in range(count):
                apart = (load(means, (component, row)) - centre) * (load(means, (component, column)) - other)
                entry += load(weights, (component,)) * (load(covariances, (component, row, column)) + apart)
            store(covariance, (row, column), entry)


@fast_kernel
def _record(
    lane: int,
    visit: int,
    slot: int,
    predicted: Floats,
    found: Floats,
    beliefs: Beliefs,
    believed: Floats,
    results: tuple[Floats, ...],
) -> None:
    """Weigh a lane's `predicted` states by the log densities `found`, and keep its beliefs if it has a `slot`."""
    probabilities, log_emission, log_likelihood, _, means, covariances = results
    states, peak, total = len(predicted), -np.inf, 0.0
    for state in range(states):
        log_emission[visit, state], peak = found[state, lane], max(peak, found[state, lane])
    for state in range(states):
        believed[state, lane] = predicted[state, lane] * np.exp(found[state, lane] - peak)
        total += believed[state, lane]
    log_likelihood[visit] = peak + np.log(total)
    for state in range(states):
        probabilities[visit, state] = believed[state, lane] = max(believed[state, lane] / total, FLOOR)
        for row in range(means.shape[2] if slot >= 0 else 0):
            means[slot, state, row] = beliefs.means[state, row, lane]
            for column in range(means.shape[2]):
                covariances[slot, state, row, column] = beliefs.covariances[
                    state, max(row, column), min(row, column), lane
                ]
