"""The Markov chain on one person's visits. A visit `gap` steps after the last one follows `transition ** gap`."""

import numpy as np

from nigra.models.compiled import fast_kernel
from nigra.models.frames import Floats, Ints
from nigra.models.hmm.batches import Room, across_lanes, from_lanes
from nigra.models.lanes import LANES, add_to, load, spread, store, total

# No state is ever re-entered, so one whose probability underflowed to zero could not be revived by later visits.
FLOOR = 1e-250
LEAST_LOG = -700.0  # whose exponential is not yet zero


def powers(matrices: Floats, exponents: Ints) -> Floats:
    """One matrix, or one for each exponent, raised to each of `exponents`."""
    result = np.zeros((len(exponents), *matrices.shape[-2:]))
    _raise(result + matrices, np.ascontiguousarray(exponents), result)
    return result


@fast_kernel
def _raise(matrices: Floats, exponents: Ints, result: Floats) -> None:
    for index in range(len(exponents)):
        square, power, exponent = matrices[index], result[index], exponents[index]
        for row in range(len(power)):
            power[row, row] = 1.0
        while exponent > 0:
            if exponent & 1:
                _multiply(power, square)
            exponent >>= 1
            if exponent:
                _multiply(square, square)


@fast_kernel
def _multiply(left: Floats, right: Floats) -> None:
    size, product = len(left), np.zeros(left.shape)
    for row in range(size):
        for inner in range(size):
            if left[row, inner]:
                for column in range(size):
                    product[row, column] += left[row, inner] * right[inner, column]
    for row in range(size):
        for column in range(size):
            left[row, column] = product[row, column]


def step_counts(transition: Floats, gaps: Ints, flows: Floats) -> Floats:
    """Expected moves between states in single steps, unseen steps included, from what `forward_backward` gathered.

    The corner of `[[A', F], [0, A']] ** gap` sums `A' ** before @ F @ A' ** after` over the steps of a gap.
    """
    size = len(transition)
    blocks = np.zeros((len(gaps), 2 * size, 2 * size))
    blocks[:, :size, :size] = blocks[:, size:, size:] = transition.T
    blocks[:, :size, size:] = flows
    counts: Floats = transition * powers(blocks, gaps)[:, :size, size:].sum(axis=0)
    return counts


def forward_backward(
    starts: Ints, cases: Ints, initial: Floats, moves: Floats, gap: Ints, densities: Floats, room: Room
) -> tuple[Floats, Floats, Floats]:
    """P(state, case | all the person's visits), each log likelihood, and their sum's derivative by `moves`.

    Person i has the visits `starts[i]:starts[i + 1]`. Visit t is reached by `moves[gap[t]]`, and is any one of the
    cases `cases[t]:cases[t + 1]`, whose log densities in each state are given.
    """
    weights, peaks, totals = np.empty_like(densities), np.empty(len(gap)), np.empty(len(gap))
    _less_peaks(cases, densities, weights, peaks)
    np.exp(weights, out=weights)
    chain = across_lanes(initial), across_lanes(moves), across_lanes(moves.mT)
    longest = int((starts[1:] - starts[:-1]).max())
    flows, scratch = np.zeros_like(chain[1]), room("beliefs", 3, longest, len(chain[0]))
    _pass_both_ways(starts, cases, gap, *chain, scratch, weights, totals, flows)
    return weights, np.add.reduceat(peaks + np.log(totals), starts[:-1]), from_lanes(flows, len(initial))


@fast_kernel
def _less_peaks(cases: Ints, densities: Floats, relative: Floats, peaks: Floats) -> None:
    given, target, states = densities.ravel(), relative.ravel(), densities.shape[1]
    for visit in range(len(peaks)):
        entries, peak = range(np.uint64(cases[visit] * states), np.uint64(cases[visit + 1] * states)), -np.inf
        for entry in entries:
            peak = max(peak, given[entry])
        for entry in entries:
            target[entry] = max(given[entry] - peak, LEAST_LOG)
        peaks[visit] = peak


@fast_kernel
def _pass_both_ways(
    starts: Ints,
    cases: Ints,
    gap: Ints,
    initial: Floats,
    moves: Floats,
    reverse: Floats,
    scratch: Floats,
    weights: Floats,
    totals: Floats,
    flows: Floats,
) -> None:
    """Turn `weights` from likelihoods into posteriors. The states lie across the lanes."""
    states, chunks = weights.shape[1], len(initial)
    likelihoods, predicted, believed = scratch[0], scratch[1], scratch[2]
    flat = scratch.reshape(3, len(believed), chunks * LANES)
    likelihood, ratio, belief = flat[0], flat[1], flat[2]
    for person in range(len(starts) - 1):
        first, count = starts[person], starts[person + 1] - starts[person]
        for place in range(count):
            for chunk in range(chunks):
                store(likelihoods, (place, chunk), 0.0)
            for case in range(cases[first + place], cases[first + place + 1]):
                for state in range(states):
                    likelihood[place, state] += weights[case, state]
        for place in range(count):
            visit, evidence = first + place, 0.0
            for chunk in range(chunks):
                prior = spread(FLOOR) if place else load(initial, (chunk,)) + FLOOR
                for source in range(states if place else 0):
                    prior += belief[place - 1, source] * load(moves, (gap[visit], source, chunk))
                store(predicted, (place, chunk), prior)
                evidence += total(prior * load(likelihoods, (place, chunk)))
            for chunk in range(chunks):
                joint = load(predicted, (place, chunk)) * load(likelihoods, (place, chunk))
                store(believed, (place, chunk), joint * (1 / evidence) + FLOOR)
            totals[visit] = evidence / (cases[visit + 1] - cases[visit])
        for place in range(count - 1, 0, -1):
            which = gap[first + place]
            for chunk in range(chunks):
                gain = load(believed, (place, chunk)) / load(predicted, (place, chunk))
                store(predicted, (place, chunk), gain)
                for source in range(states):
                    add_to(flows, (which, source, chunk), belief[place - 1, source] * gain)
            for chunk in range(chunks):
                later = spread(0.0)
                for state in range(states):
                    later += ratio[place, state] * load(reverse, (which, state, chunk))
                store(believed, (place - 1, chunk), load(believed, (place - 1, chunk)) * later)
        for place in range(count):
            low, high = cases[first + place], cases[first + place + 1]
            for case in range(low, high):
                for state in range(states):
                    share = weights[case, state] / likelihood[place, state] if high - low > 1 else 1.0
                    weights[case, state] = belief[place, state] * share


def viterbi(starts: Ints, initial: Floats, moves: Floats, gap: Ints, log_emission: Floats) -> Ints:
    """Each person's most probable path, worked out for everybody's n-th visit at once."""
    lengths = np.diff(starts)
    with np.errstate(divide="ignore"):
        log_moves, best = np.log(moves), log_emission + np.log(initial)
    source = np.zeros(best.shape, dtype=np.int16)
    later = [starts[:-1][lengths > position] + position for position in range(1, lengths.max(initial=0))]
    for visits in later:
        routes = best[visits - 1, :, None] + log_moves[gap[visits]]
        source[visits] = routes.argmax(axis=1)
        best[visits] = routes.max(axis=1) + log_emission[visits]
    path: Ints = best.argmax(axis=1)
    for visits in reversed(later):
        path[visits - 1] = source[visits, path[visits]]
    return path
