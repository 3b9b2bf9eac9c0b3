"""Adaptive quadrature over one person's two factors: the log of their starting dose and the log of their rate.

Given the rate, the curve is linear in the starting dose, so the doses reduce to a few sums. The rule is therefore
nested: a trapezoid over the log rate, and at each of its nodes another over the log start. Each begins at its mode,
steps by its curvature and walks outward until the density is negligible, so it follows skewed and bent posteriors.
"""

import numpy as np
from numba import njit

from nigra.models.frames import Floats

# A person's prior: the means and the precision matrix of (log start, log rate), their ceiling, and the noise.
MEAN_START, MEAN_RATE, PRECISION_START, PRECISION_CROSS, PRECISION_RATE, CEILING, LOG_NOISE = range(7)
# A node: both factors less their means, the starting dose, the rate, the weight, then sums over the doses of the
# squared residual, the residual times the share of the climb that is done, and that share squared.
OFF_START, OFF_RATE, START, RATE, WEIGHT, SQUARES, PULL, CLIMBED = range(8)
NODES_SHAPE = (1 << 16, 8)
SURPRISE = 3.0  # prior SDs from the mean, past which a second mode is looked for

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "arcp"})


@kernel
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


@kernel
def place_nodes(
    months: Floats, doses: Floats, prior: Floats, horizon: float, spacing: float, depth: float, nodes: Floats
) -> tuple[int, float]:
    """Fill `nodes` with the posterior. Returns how many there are, and the log marginal likelihood.

    Nodes lie `spacing` posterior SDs apart, down to a fall of `depth` in log density. With a `horizon` of 0 months or
    more they also resolve the curve at that time to within the noise.
    """
    off_start = off_rate = 0.0
    best, by_start, by_rate, first, cross, second = _misfit(months, doses, prior, off_start, off_rate)
    length = 1.0
    for _ in range(100):
        determinant = first * second - cross * cross
        move_start = (cross * by_rate - second * by_start) / determinant
        move_rate = (cross * by_start - first * by_rate) / determinant
        if -length * (move_start * by_start + move_rate * by_rate) < 0.02:
            break
        share = length / max(1.0, abs(move_start), abs(move_rate))
        trial = _misfit(months, doses, prior, off_start + share * move_start, off_rate + share * move_rate)
        if trial[0] < best:
            off_start, off_rate, length = off_start + share * move_start, off_rate + share * move_rate, 1.0
            best, by_start, by_rate, first, cross, second = trial
        else:
            length = share / 3

    ceiling, precision, typical = prior[CEILING], np.exp(-2 * prior[LOG_NOISE]), np.exp(prior[MEAN_START])
    own, shared = prior[PRECISION_START], prior[PRECISION_CROSS]
    rate_precision = prior[PRECISION_RATE] - shared * shared / own
    curvature = second - cross * cross / first
    if horizon >= 0:
        progress = min(1.0, horizon * np.exp(prior[MEAN_RATE] + off_rate + 1 / np.sqrt(curvature)))
        speed = (ceiling - typical * np.exp(off_start)) * progress * np.exp(-progress)
        curvature += min(precision * speed * speed, 100 * curvature)
    # Both factors act through an exponential, which a flat posterior still has to resolve: hence the 6s.
    rate_step = spacing / np.sqrt(curvature + 6)
    distance = np.sqrt(own * (off_start + shared / own * off_rate) ** 2 + rate_precision * off_rate**2)
    sweep = distance / np.sqrt(rate_precision) if distance > SURPRISE else 0.0

    count, reference, total = 0, best, 0.0
    for way in (1, -1):
        offset = off_start
        for outer in range((1 - way) // 2, 2000):
            rate_offset = off_rate + way * outer * rate_step
            rate = np.exp(prior[MEAN_RATE] + rate_offset)
            lifts = overlap = climbed = rest_lift = rest_climb = rests = 0.0
            for dose in range(len(doses)):
                left = np.exp(-rate * months[dose])
                rest = doses[dose] - ceiling * (1 - left)
                lifts, overlap, climbed = lifts + left * left, overlap + left * (1 - left), climbed + (1 - left) ** 2
                rest_lift, rest_climb, rests = rest_lift + rest * left, rest_climb + rest * (1 - left), rests + rest**2

            centre, floor = -shared / own * rate_offset, rate_precision * rate_offset**2 / 2
            start = bend = 0.0
            for _ in range(50):
                start = typical * np.exp(offset)
                slope = precision * start * (start * lifts - rest_lift)
                bend = own + precision * start * start * lifts + max(slope, 0.0)
                move = (own * (offset - centre) + slope) / bend
                if move * move * bend < 0.02:
                    break
                offset -= max(-1.0, min(1.0, move))
                start = typical * np.exp(offset)
            if horizon >= 0:
                bend += min(precision * (start * np.exp(-rate * horizon)) ** 2, 100 * bend)
            step, before = spacing / np.sqrt(bend + 6), count
            for side in (1, -1):
                ratio = np.exp(side * step)
                here, value = (offset, start) if side > 0 else (offset - step, start * ratio)
                while count < len(nodes):
                    squares = rests - value * (2 * rest_lift - value * lifts)
                    cost = floor + (own * (here - centre) ** 2 + precision * squares) / 2
                    if not cost < best + depth:
                        break
                    if cost < reference - 300:  # a far better mode: what came before is nothing beside it
                        count, before, total, reference = 0, 0, 0.0, cost
                    best, weight = min(best, cost), step * np.exp(reference - cost)
                    nodes[count, OFF_START], nodes[count, OFF_RATE], nodes[count, START] = here, rate_offset, value
                    nodes[count, RATE], nodes[count, WEIGHT], nodes[count, SQUARES] = rate, weight, squares
                    nodes[count, PULL], nodes[count, CLIMBED] = rest_climb - value * overlap, climbed
                    count, total, here, value = count + 1, total + weight, here + side * step, value * ratio
            if count == before and way * rate_offset >= (sweep if sweep else -np.inf):
                break

    if count == len(nodes):
        return 0, np.nan
    for node in range(count):
        nodes[node, WEIGHT] /= total
    constant = np.log(np.sqrt(own * rate_precision) / (2 * np.pi)) + len(doses) * np.log(precision / (2 * np.pi)) / 2
    return count, np.log(total * rate_step) - reference + constant
