"""The Markov chain on one person's visits. A visit `gap` steps after the last one follows `transition ** gap`."""

import numpy as np

from nigra.models.frames import Floats, Ints
from nigra.models.hmm.linalg import kernel

# No state is ever re-entered, so one whose probability underflowed to zero could not be revived by later visits.
FLOOR = 1e-250


def powers(matrices: Floats, exponents: Ints) -> Floats:
    """One matrix, or one for each exponent, raised to each of `exponents`."""
    size = matrices.shape[-1]
    result = np.tile(np.eye(size), (len(exponents), 1, 1))
    for bit in range(int(exponents.max(initial=0)).bit_length()):
        result = np.where((exponents >> bit & 1)[:, None, None], result @ matrices, result)
        matrices = matrices @ matrices
    return result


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


@kernel
def forward_backward(
    initial: Floats, moves: Floats, gap: Ints, log_emission: Floats, posterior: Floats, flows: Floats
) -> float:
    """Fill `posterior` (visits, states) with P(state | all visits) and return the log likelihood.

    Visit t is reached by `moves[gap[t]]`, and `flows` gains the log likelihood's derivative with respect to `moves`.
    """
    visits, states = log_emission.shape
    predicted = np.empty((visits, states))
    log_likelihood = 0.0
    for visit in range(visits):
        peak = -np.inf
        for state in range(states):
            peak = max(peak, log_emission[visit, state])
        total = 0.0
        for state in range(states):
            prior = initial[state]
            if visit:
                prior = 0.0
                for source in range(states):
                    prior += posterior[visit - 1, source] * moves[gap[visit], source, state]
            predicted[visit, state] = max(prior, FLOOR)
            posterior[visit, state] = predicted[visit, state] * np.exp(log_emission[visit, state] - peak)
            total += posterior[visit, state]
        for state in range(states):
            posterior[visit, state] = max(posterior[visit, state] / total, FLOOR)
        log_likelihood += peak + np.log(total)
    for visit in range(visits - 1, 0, -1):
        for state in range(states):
            predicted[visit, state] = posterior[visit, state] / predicted[visit, state]
        for source in range(states):
            total = 0.0
            for state in range(states):
                flow = posterior[visit - 1, source] * predicted[visit, state]
                flows[gap[visit], source, state] += flow
                total += flow * moves[gap[visit], source, state]
            posterior[visit - 1, source] = total
    return log_likelihood


@kernel
def smooth(starts: Ints, initial: Floats, moves: Floats, gap: Ints, log_emission: Floats) -> Floats:
    """`forward_backward` for each person, whose visits are `starts[i]:starts[i + 1]`."""
    posterior, flows = np.empty(log_emission.shape), np.zeros(moves.shape)
    for person in range(len(starts) - 1):
        first, end = starts[person], starts[person + 1]
        forward_backward(initial, moves, gap[first:end], log_emission[first:end], posterior[first:end], flows)
    return posterior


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
