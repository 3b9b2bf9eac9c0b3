"""The continuous ranked probability score, from a forecast's quantiles."""

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import ndtri

from nigra.models.bands import bands
from nigra.models.frames import Floats

QUANTILES = (0.005, 0.1, 0.25, 0.75, 0.9, 0.995)  # beside the usual three
LEVELS = dict(sorted(bands(QUANTILES).items(), key=lambda band: band[1]))
SCORES = ndtri(list(LEVELS.values()))
_GRID = (np.arange(40) + 0.5) / 40


def crps(quantiles: Floats, observed: Floats) -> Floats:
    """Twice the mean pinball loss of (forecasts, LEVELS) quantiles, joined by a cubic spline in normal scores."""
    total = np.zeros(len(observed))
    for level, weights in zip(_GRID, make_interp_spline(SCORES, np.eye(len(SCORES)))(ndtri(_GRID)), strict=True):
        miss = observed - quantiles @ weights
        total += miss * (level - (miss < 0))
    return 2 * total / len(_GRID)
