"""Quantiles of a new dose, given a person's prior and their doses so far."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.special import ndtri

from nigra.models.bands import BANDS
from nigra.models.compiled import fast_kernel
from nigra.models.frames import Floats, Ints
from nigra.models.irt import quadrature as q

SPACING, DEPTH = 1.3, 9.0
NEARLY_NORMAL = 0.03  # squared skewness and excess kurtosis, below which a correction for skew is enough


def dose_quantiles(
    years: Floats,
    doses: Floats,
    spans: Ints,
    priors: Floats,
    starts: Floats,
    months: Floats,
    levels: Iterable[float] = BANDS.values(),
) -> Floats:
    """(questions, levels): the quantiles at `months` of treatment, never below 0.

    Question `i` knows the doses `spans[i, 0]:spans[i, 1]`, of a treatment that began at `starts[i]` years.
    """
    wanted = np.array([(level, ndtri(level)) for level in levels])
    result = np.full((len(months), len(wanted)), np.nan)
    elapsed, nodes, curve = np.empty_like(years), np.empty(q.NODES_SHAPE), np.empty(q.NODES_SHAPE[0])
    _solve(years, doses, spans, priors, starts, months, wanted, elapsed, nodes, curve, result)
    return result.clip(0)


@fast_kernel
def _solve(
    years: Floats,
    doses: Floats,
    spans: Ints,
    priors: Floats,
    starts: Floats,
    horizons: Floats,
    wanted: Floats,
    months: Floats,
    nodes: Floats,
    curve: Floats,
    result: Floats,
) -> None:
    for question in range(len(horizons)):
        rows, prior, horizon = slice(spans[question, 0], spans[question, 1]), priors[question], horizons[question]
        for dose_row in range(rows.start, rows.stop):
            months[dose_row] = max(0.0, 12 * (years[dose_row] - starts[question]))
        count, _ = q.place_nodes(months[rows], doses[rows], prior, horizon, SPACING, DEPTH, nodes)
        if count == 0:
            continue
        noise, mean, left = np.exp(prior[q.LOG_NOISE]), 0.0, 0.0
        for node in range(count):
            if node == 0 or nodes[node, q.RATE] != nodes[node - 1, q.RATE]:
                left = np.exp(-nodes[node, q.RATE] * horizon)
            curve[node] = prior[q.CEILING] + (nodes[node, q.START] - prior[q.CEILING]) * left
            mean += nodes[node, q.WEIGHT] * curve[node]
        second = third = fourth = 0.0
        for node in range(count):
            gap = curve[node] - mean
            square = nodes[node, q.WEIGHT] * gap * gap
            second, third, fourth = second + square, third + square * gap, fourth + square * gap * gap
        variance = second + noise * noise
        sd = np.sqrt(variance)
        skewness, kurtosis = third / (variance * sd), (fourth - 3 * second * second) / (variance * variance)

        for slot in range(len(wanted)):
            level, score = wanted[slot, 0], wanted[slot, 1]
            dose = mean + sd * (score + max(-1.0, min(1.0, skewness)) * (score * score - 1) / 6)
            low, high = mean - sd / np.sqrt(level), mean + sd / np.sqrt(1 - level)  # by Cantelli's inequality
            for _ in range(60 if max(skewness * skewness, abs(kurtosis)) > NEARLY_NORMAL else 0):
                excess, density = -level, 0.0
                for node in range(count):
                    gap = (dose - curve[node]) / (noise * np.sqrt(2))
                    excess += nodes[node, q.WEIGHT] * math.erfc(-gap) / 2
                    density += nodes[node, q.WEIGHT] * np.exp(-gap * gap)
                low, high = (low, dose) if excess > 0 else (dose, high)
                move = excess * noise * np.sqrt(2 * np.pi) / density
                dose = dose - move if low <= dose - move <= high else (low + high) / 2
                if abs(move) < 0.02 * noise:
                    break
            result[question, slot] = dose
