"""Each pattern's and state's expected sums of squares of `(point - personal part, 1, dose)`."""

import numpy as np

from nigra.models.compiled import fast_kernel
from nigra.models.frames import Floats, Ints
from nigra.models.hmm.batches import Batches, Room, from_lanes
from nigra.models.hmm.personal import Effects, gather, pair_weights
from nigra.models.hmm.sequences import Sequences
from nigra.models.lanes import LANES, add_to, load, spread, store, total

NEGLIGIBLE = 1e-10
BUFFER = 256  # cases at a time, which stay in the cache for all the states


def second_moments(data: Sequences, weights: Floats, effects: Effects, powers: Ints, room: Room) -> Floats:
    """(patterns, states, size + 2, size + 2)."""
    batches, states, width, chunks = data.batches, weights.shape[1], effects.means.shape[2] + 2, data.rows.shape[1]
    means = np.zeros((*effects.means.shape[:2], chunks, LANES))
    from_lanes(means, width - 2)[:] = effects.means
    sums = np.zeros((len(data.evidence.views), states, chunks * LANES, chunks, LANES))
    cases = data.rows, data.person_of_case, *data.cases_by_pattern
    _add_squares(cases, weights, means, powers + (width - 2), room("buffer", BUFFER, chunks), sums)
    scratch = room("shares", batches.longest, states), room("pairs", effects.spreads.shape[1], states)
    _add_spreads(batches, weights, effects.spreads, powers, *scratch, from_lanes(sums, chunks * LANES))
    return from_lanes(sums, width)[:, :, :width]


@fast_kernel
def _add_squares(
    cases: tuple[Floats, Ints, Ints, Ints], weights: Floats, means: Floats, columns: Ints, buffer: Floats, sums: Floats
) -> None:
    """Add the squares at the effects' means. Most cases are all but ruled out of most states, and are skipped there."""
    rows, person, order, starts = cases
    flat, chosen = rows.reshape(len(rows), -1), np.empty(BUFFER + 1, dtype=np.int64)
    for pattern in range(len(sums)):
        for first in range(starts[pattern], starts[pattern + 1], BUFFER):
            for state in range(weights.shape[1]):
                count = 0
                for place in range(first, min(first + BUFFER, starts[pattern + 1])):
                    chosen[count] = order[place]
                    count += weights[order[place], state] > NEGLIGIBLE
                for place in range(count):
                    case = chosen[place]
                    root = np.sqrt(weights[case, state])
                    for chunk in range(rows.shape[1]):
                        value = load(rows, (case, chunk))
                        for effect in range(len(columns)):
                            value -= flat[case, columns[effect]] * load(means, (person[case], effect, chunk))
                        store(buffer, (place, chunk), value * root)
                if count:
                    _add_gram(buffer[:count], sums[pattern, state])


@fast_kernel
def _add_gram(rows: Floats, result: Floats) -> None:
    for row in range(0, len(result), 4):
        own, lane = row // LANES, row & (LANES - 4)
        for chunk in range(own + 1):
            a = b = c = d = spread(0.0)
            for place in range(len(rows)):
                value = load(rows, (place, chunk))
                a += rows[place, own, lane] * value
                b += rows[place, own, lane + 1] * value
                c += rows[place, own, lane + 2] * value
                d += rows[place, own, lane + 3] * value
            for step, value in enumerate((a, b, c, d)):
                add_to(result, (row + step, chunk), value)


@fast_kernel
def _add_spreads(
    batches: Batches, weights: Floats, spreads: Floats, powers: Ints, shares: Floats, pairs: Floats, sums: Floats
) -> None:
    """Add what the effects' uncertainty contributes to the lower triangles, and mirror them."""
    size = batches.values.shape[1] - 2
    for block in range(len(spreads) if len(powers) else 0):
        for group in range(batches.groups[block], batches.groups[block + 1]):
            gather(batches, group, weights, shares)
            pair_weights(batches.values[batches.slots[group] : batches.slots[group + 1]], powers, shares, pairs)
            target = sums[batches.patterns[group]]
            for pair in range(len(pairs)):
                for state in range(len(target)):
                    weight, entry = load(pairs, (pair, state)), 0
                    for row in range(size):
                        for column in range(row + 1):
                            target[state, row, column] += total(weight * load(spreads, (block, pair, entry)))
                            entry += 1
    for pattern in range(len(sums)):
        for state in range(sums.shape[1]):
            for row in range(size + 2):
                for column in range(row):
                    sums[pattern, state, column, row] = sums[pattern, state, row, column]
