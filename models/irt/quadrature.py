"""Adaptive quadrature over one person's two factors: the log of their starting dose and the log of their rate.

Given the rate, the curve is linear in the starting dose, so the doses reduce to a few sums. The rule is therefore
nested: a trapezoid over the log rate, and at each of its nodes another over the log start. Each begins at its mode,
steps by its curvature and walks outward until the density is negligible, so it follows skewed and bent posteriors.
If every other log rate alone gives another answer, the outer step is halved.
"""

import numpy as np

from nigra.models.compiled import fast_kernel
from nigra.models.frames import Floats

# A person's prior: the means and the precision matrix of (log start, log rate), their ceiling, and the noise.
MEAN_START, MEAN_RATE, PRECISION_START, PRECISION_CROSS, PRECISION_RATE, CEILING, LOG_NOISE = range(7)
# A node: both factors less their means, the starting dose, the rate, the weight, then sums over the doses of the
# squared residual, the residual times the share of the climb that is done, and that share squared.
OFF_START, OFF_RATE, START, RATE, WEIGHT, SQUARES, PULL, CLIMBED = range(8)
NODES_SHAPE = (1 << 16, 8)
SURPRISE = 3.0  # prior SDs from the mean, past which a second mode is looked for
NEAR_ENOUGH = 0.02  # to a mode, in squared SDs
LEAST_CURVATURE = 6.0  # both factors act through an exponential, which even a flat posterior has to resolve
FINEST = 100.0  # the most that a horizon may multiply a curvature by
REFINEMENTS = 5


@fast_kernel
def _misfit(months: Floats, doses: Floats, prior: Floats, off_start: float, off_rate: float) -> tuple[float, ...]:
    """Minus the log density, its two derivatives, and the Gauss-Newton curvatures (start, cross, rate)."""
    start, rate = np.exp(prior[MEAN_START] + off_start), np.exp(prior[MEAN_RATE] + off_rate)
    precision = np.exp(-2 * prior[LOG_NOISE])
    first, cross, second = prior[PRECISION_START], prior[PRECISION_CROSS], prior[PRECISION_RATE]
    by_start, by_rate = first * off_start + cross * off_rate, cross * off_start + second * off_rate
    value = (by_start * off_start + by_rate * off_rate) / 2
    for dose in range(len(doses)):
        left = np.exp(-rate * months[dose])
        gap = (prior[CEILING] - start) * left
        residual, lift, speed = doses[dose] - prior[CEILING] + gap, start * left, gap * rate * months[dose]
        value += precision * residual * residual / 2
        by_start -= precision * residual * lift
        by_rate -= precision * residual * speed
        first += precision * lift * lift
        cross += precision * lift * speed
        second += precision * speed * speed
    return value, by_start, by_rate, first, cross, second


@fast_kernel
def _find_mode(months: Floats, doses: Floats, prior: Floats) -> tuple[float, float, float, float]:
    """Both factors at the mode, minus the log density there, and the curvature of the log rate's marginal."""
    off_start = off_rate = 0.0
    best, by_start, by_rate, first, cross, second = _misfit(months, doses, prior, off_start, off_rate)
    length = 1.0
    for _ in range(100):
        determinant = first * second - cross * cross
        move_start = (cross * by_rate - second * by_start) / determinant
        move_rate = (cross * by_start - first * by_rate) / determinant
        if -length * (move_start * by_start + move_rate * by_rate) < NEAR_ENOUGH:
            break
        share = length / max(1.0, abs(move_start), abs(move_rate))
        trial = _misfit(months, doses, prior, off_start + share * move_start, off_rate + share * move_rate)
        if trial[0] < best:
            off_start, off_rate, length = off_start + share * move_start, off_rate + share * move_rate, 1.0
            best, by_start, by_rate, first, cross, second = trial
        else:
            length = share / 3
    return off_start, off_rate, best, second - cross * cross / first


@fast_kernel
def _walk(
    months: Floats,
    doses: Floats,
    prior: Floats,
    mode: tuple[float, float, float, float],
    rate_step: float,
    horizon: float,
    spacing: float,
    depth: float,
    nodes: Floats,
) -> tuple[int, float, float]:
    """Fill `nodes`. Returns their count, the log of the integral, and how far every other log rate alone misses it."""
    off_start, off_rate, best, _ = mode
    ceiling, precision, typical = prior[CEILING], np.exp(-2 * prior[LOG_NOISE]), np.exp(prior[MEAN_START])
    own, lean = prior[PRECISION_START], -prior[PRECISION_CROSS] / prior[PRECISION_START]
    rate_precision = prior[PRECISION_RATE] - own * lean * lean
    distance = np.sqrt(own * (off_start - lean * off_rate) ** 2 + rate_precision * off_rate**2)
    sweep = distance / np.sqrt(rate_precision) if distance > SURPRISE else -np.inf

    count, reference, total, alternating = 0, best, 0.0, 0.0
    for way in (1, -1):
        offset = off_start
        for outer in range((1 - way) // 2, len(nodes)):
            rate_offset = off_rate + way * outer * rate_step
            rate = np.exp(prior[MEAN_RATE] + rate_offset)
            # A dose is `start * left + ceiling * (1 - left)`; `rest` is what the start has to explain.
            lefts = overlap = climbed = rest_left = rest_climbed = rests = 0.0
            for dose in range(len(doses)):
                left = np.exp(-rate * months[dose])
                rest = doses[dose] - ceiling * (1 - left)
                lefts, overlap, climbed = lefts + left * left, overlap + left * (1 - left), climbed + (1 - left) ** 2
                rests, rest_left, rest_climbed = (
                    rests + rest**2,
                    rest_left + rest * left,
                    rest_climbed + rest * (1 - left),
                )

            centre, floor, bend = lean * rate_offset, rate_precision * rate_offset**2 / 2, 0.0
            start = typical * np.exp(offset)
            for _ in range(50):
                slope = precision * start * (start * lefts - rest_left)
                bend = own + precision * start * start * lefts + max(slope, 0.0)
                move = (own * (offset - centre) + slope) / bend
                if move * move * bend < NEAR_ENOUGH:
                    break
                offset -= max(-1.0, min(1.0, move))
                start = typical * np.exp(offset)
            if horizon >= 0:
                bend += min(precision * (start * np.exp(-rate * horizon)) ** 2, FINEST * bend)
            step, before = spacing / np.sqrt(bend + LEAST_CURVATURE), count
            for side in (1, -1):
                ratio = np.exp(side * step)
                here, value = (offset, start) if side > 0 else (offset - step, start * ratio)
                while count < len(nodes):
                    squares = rests - value * (2 * rest_left - value * lefts)
                    cost = floor + (own * (here - centre) ** 2 + precision * squares) / 2
                    if not cost < best + depth:
                        break
                    if cost < reference - 300:  # a far better mode: what came before is nothing beside it
                        count, before, total, alternating, reference = 0, 0, 0.0, 0.0, cost
                    best, weight = min(best, cost), step * np.exp(reference - cost)
                    nodes[count, OFF_START], nodes[count, OFF_RATE], nodes[count, START] = here, rate_offset, value
                    nodes[count, RATE], nodes[count, WEIGHT], nodes[count, SQUARES] = rate, weight, squares
                    nodes[count, PULL], nodes[count, CLIMBED] = rest_climbed - value * overlap, climbed
                    total, alternating = total + weight, alternating + (weight if outer % 2 else -weight)
                    count, here, value = count + 1, here + side * step, value * ratio
            if count == before and way * rate_offset >= sweep:
                break

    for node in range(count):
        nodes[node, WEIGHT] /= total
    constant = np.log(np.sqrt(own * rate_precision) / (2 * np.pi)) + len(doses) * np.log(precision / (2 * np.pi)) / 2
    return count, np.log(total * rate_step) - reference + constant, abs(alternating) / total


@fast_kernel
def place_nodes(
    months: Floats, doses: Floats, prior: Floats, horizon: float, spacing: float, depth: float, nodes: Floats
) -> tuple[int, float]:
    """Fill `nodes` with the posterior. Returns how many there are and the log marginal likelihood, or 0 and NaN.

    Nodes lie `spacing` posterior SDs apart, down to a fall of `depth` in log density. With a `horizon` of 0 months or
    more they also resolve the curve at that time to within the noise.
    """
    off_start, off_rate, _, curvature = mode = _find_mode(months, doses, prior)
    if horizon >= 0:
        progress = min(1.0, horizon * np.exp(prior[MEAN_RATE] + off_rate + 1 / np.sqrt(curvature)))
        speed = (prior[CEILING] - np.exp(prior[MEAN_START] + off_start)) * progress * np.exp(-progress)
        curvature += min(np.exp(-2 * prior[LOG_NOISE]) * speed * speed, FINEST * curvature)
    rate_step = spacing / np.sqrt(curvature + LEAST_CURVATURE)
    allowed = 4 * np.exp(-((np.pi / spacing) ** 2) / 2)  # twice what every other node misses of a normal density
    for _ in range(REFINEMENTS):
        count, log_likelihood, miss = _walk(months, doses, prior, mode, rate_step, horizon, spacing, depth, nodes)
        if miss < allowed:
            break
        rate_step /= 2
    return (count, log_likelihood) if count < len(nodes) else (0, np.nan)
