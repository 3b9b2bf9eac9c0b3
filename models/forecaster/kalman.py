"""The Kalman filter of a person's deviations from the population, one value at a time.

The state has three blocks with an entry for each outcome: levels, slopes and swings. A value is its outcome's level,
plus its slope times the visit's `reach`, plus its swing, plus noise. Between visits each entry decays at its `rate`
(levels and slopes at 0) toward the `prior`. A row of a matrix is held in lanes, as (entries, chunks, LANES).
"""

import numpy as np

from nigra.models.compiled import fast_kernel
from nigra.models.frames import Floats, Ints
from nigra.models.lanes import LANES, add_to, load, spread, store

BLOCKS = 3
MEAN, DECAY, GAIN = range(3)  # the vectors that are kept below a covariance matrix
HUBER = 2.0  # in SDs of the noise: when forecasting, a value pulls no harder than this
PRIOR_SURPRISES, MOST_SURPRISE = 4.0, 9.0


@fast_kernel
def _advance(work: Floats, flat: Floats, prior: Floats, rate: Floats, gap: float) -> None:
    """Let time pass. `work` and `flat` are two views of the covariance and its vectors; an infinite `gap` resets."""
    size = len(rate)
    for i in range(size):
        flat[size + DECAY, i] = 0.0 if gap == np.inf else np.exp(-rate[i] * gap) if rate[i] else 1.0
        flat[size + MEAN, i] *= flat[size + DECAY, i]
    for chunk in range(work.shape[1]):
        decay = load(work, (size + DECAY, chunk))
        for i in range(size):
            rest = load(prior, (i, chunk))
            store(work, (i, chunk), rest + (load(work, (i, chunk)) - rest) * decay * flat[size + DECAY, i])


@fast_kernel
def _observe(
    work: Floats, flat: Floats, level: int, reach: float, value: float, noise: float, limit: float
) -> tuple[float, float]:
    """Learn from one value, and return its error and that error's variance. The gain is left times that variance."""
    size = len(work) - 3
    slope, swing, mean, gain = level + size // BLOCKS, level + 2 * size // BLOCKS, size + MEAN, size + GAIN
    for chunk in range(work.shape[1]):
        column = load(work, (level, chunk)) + reach * load(work, (slope, chunk)) + load(work, (swing, chunk))
        store(work, (gain, chunk), column)
    error = value - (flat[mean, level] + reach * flat[mean, slope] + flat[mean, swing])
    variance = flat[gain, level] + reach * flat[gain, slope] + flat[gain, swing] + noise
    weight = 1 / max(variance, abs(error) * np.sqrt(noise) / limit)
    for chunk in range(work.shape[1]):
        step = load(work, (gain, chunk)) * weight
        add_to(work, (mean, chunk), step * error)
        for i in range(size):
            add_to(work, (i, chunk), step * -flat[gain, i])
    return error, variance


@fast_kernel
def sweep(
    starts: Ints, gaps: Floats, reach: Floats, values: Floats, noise: Floats, prior: Floats, rate: Floats, group: Ints
) -> tuple[float, Floats, Floats, Floats, Floats]:
    """Filter forward and smooth backward (de Jong, 1989), which gives the log likelihood and its gradient.

    It returns that log likelihood; each value's `pull` and `precision`, such that the person's other values expect
    `value - pull / precision` with variance `1 / precision`; and each `group`'s gradients for `prior` and `rate`.
    """
    size, chunks, outcomes, longest, groups = len(rate), prior.shape[1], values.shape[1], 0, group[-1] + 1
    for person in range(len(group)):
        longest = max(longest, starts[person + 1] - starts[person])
    work, back = np.zeros((size + 3, chunks, LANES)), np.zeros((size + 3, chunks, LANES))
    flat, flat_back = work.reshape((size + 3, chunks * LANES)), back.reshape((size + 3, chunks * LANES))
    # For each visit: the covariance and its vectors on arrival, then each value's gain.
    kept = np.zeros((longest, size + GAIN + outcomes, chunks, LANES))
    flat_kept = kept.reshape((longest, size + GAIN + outcomes, chunks * LANES))
    pull, precision = np.zeros(values.shape), np.zeros(values.shape)
    for_prior, for_rate = np.zeros((groups, size, chunks, LANES)), np.zeros((groups, size, chunks, LANES))
    mean, decay, gain, log_likelihood = size + MEAN, size + DECAY, size + GAIN, 0.0
    for person in range(len(group)):
        first, team = starts[person], group[person]
        for row in range(first, starts[person + 1]):
            _advance(work, flat, prior, rate, gaps[row])
            for i in range(size - outcomes, gain):
                for chunk in range(chunks):
                    store(kept, (row - first, i, chunk), load(work, (i, chunk)))
            for k in range(outcomes):
                if not np.isnan(values[row, k]):
                    error, variance = _observe(work, flat, k, reach[row], values[row, k], noise[row, k], np.inf)
                    log_likelihood -= (np.log(variance) + error * error / variance) / 2
                    pull[row, k], precision[row, k] = error / variance, 1 / variance
                    for chunk in range(chunks):
                        store(kept, (row - first, gain + k, chunk), load(work, (gain, chunk)) * precision[row, k])
        for row in range(starts[person + 1] - 1, first - 1, -1):
            visit = row - first
            for k in range(outcomes - 1, -1, -1):
                if np.isnan(values[row, k]):
                    continue
                for chunk in range(chunks):
                    product = spread(0.0)
                    for i in range(size):
                        product += load(back, (i, chunk)) * flat_kept[visit, gain + k, i]
                    store(back, (gain, chunk), product)
                own_pull, own_precision = pull[row, k], precision[row, k]
                for i in range(size):
                    own_pull -= flat_kept[visit, gain + k, i] * flat_back[mean, i]
                    own_precision += flat_kept[visit, gain + k, i] * flat_back[gain, i]
                pull[row, k], precision[row, k] = own_pull, own_precision
                for block in range(BLOCKS):
                    i, loading = block * outcomes + k, reach[row] if block == 1 else 1.0
                    flat_back[mean, i] += loading * own_pull
                    flat_back[gain, i] -= loading * own_precision / 2
                for block in range(BLOCKS):
                    i, loading = block * outcomes + k, reach[row] if block == 1 else 1.0
                    for chunk in range(chunks):
                        add_to(back, (i, chunk), load(back, (gain, chunk)) * -loading)
                for j in range(size):
                    flat_back[j, k] -= flat_back[gain, j]
                    flat_back[j, k + outcomes] -= flat_back[gain, j] * reach[row]
                    flat_back[j, k + 2 * outcomes] -= flat_back[gain, j]
            for chunk in range(chunks):
                for i in range(size):
                    fade = load(kept, (visit, decay, chunk)) * flat_kept[visit, decay, i]
                    twice = load(back, (mean, chunk)) * flat_back[mean, i] - load(back, (i, chunk))
                    if visit == 0 or rate[i]:
                        add_to(for_prior, (team, i, chunk), twice * (1.0 - fade) * 0.5)
                    if visit and rate[i]:
                        change = load(kept, (visit, i, chunk)) - load(prior, (i, chunk))
                        add_to(for_rate, (team, i, chunk), twice * change * -gaps[row])
                    store(back, (i, chunk), load(back, (i, chunk)) * fade)
            for i in range(size):
                if visit and rate[i]:
                    for_rate[team, i, 0, 0] -= gaps[row] * flat_back[mean, i] * flat_kept[visit, mean, i]
                flat_back[mean, i] *= flat_kept[visit, decay, i]
    return log_likelihood, pull, precision, for_prior, for_rate


@fast_kernel
def look_ahead(
    gaps: Floats,
    reach: Floats,
    values: Floats,
    noise: Floats,
    prior: Floats,
    rate: Floats,
    after: Ints,
    waits: Floats,
    later_reach: Floats,
) -> Floats:
    """What the rows up to each of the sorted `after` say of a visit `waits` later, as (5, queries, outcomes).

    The five are the deviation then and a new value's variance; the deviation now; the last value seen; and how
    surprising the person's values have been, as a ratio of variances.
    """
    size, chunks, outcomes = len(rate), prior.shape[1], values.shape[1]
    work = np.zeros((size + 3, chunks, LANES))
    flat, rest = work.reshape((size + 3, chunks * LANES)), prior.reshape((size, chunks * LANES))
    found, history, mean, query = np.zeros((5, len(after), outcomes)), np.zeros((3, outcomes)), size + MEAN, 0
    for row in range(len(gaps)):
        _advance(work, flat, prior, rate, gaps[row])
        for k in range(outcomes):
            if gaps[row] == np.inf:
                history[0, k], history[1, k], history[2, k] = np.nan, PRIOR_SURPRISES, PRIOR_SURPRISES
            if not np.isnan(values[row, k]):
                error, variance = _observe(work, flat, k, reach[row], values[row, k], noise[k], HUBER)
                if not np.isnan(history[0, k]):
                    history[1, k] += min(error * error / variance, MOST_SURPRISE)
                    history[2, k] += 1
                history[0, k] = values[row, k]
        while query < len(after) and after[query] == row:
            for k in range(outcomes):
                slope, swing, far = k + outcomes, k + 2 * outcomes, later_reach[query]
                fade = np.exp(-rate[swing] * waits[query])
                steady = flat[k, k] + far * (2 * flat[k, slope] + far * flat[slope, slope])
                passing = rest[swing, swing] + fade * fade * (flat[swing, swing] - rest[swing, swing])
                found[0, query, k] = flat[mean, k] + far * flat[mean, slope] + fade * flat[mean, swing]
                found[1, query, k] = (
                    steady + passing + 2 * fade * (flat[k, swing] + far * flat[slope, swing]) + noise[k]
                )
                found[2, query, k] = flat[mean, k] + reach[row] * flat[mean, slope] + flat[mean, swing]
                found[3, query, k] = found[2, query, k] if np.isnan(history[0, k]) else history[0, k]
                found[4, query, k] = history[1, k] / history[2, k]
            query += 1
    return found


def in_lanes(matrix: Floats) -> Floats:
    """A square matrix as (rows, chunks, LANES), padded with zeros."""
    return np.pad(matrix, [(0, 0), (0, -len(matrix) % LANES)]).reshape(len(matrix), -1, LANES)
