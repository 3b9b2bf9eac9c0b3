"""The quantiles that a forecast gives."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from nigra.errors import InputError

BANDS = {"median": 0.5, "lower": 0.025, "upper": 0.975}
Z_95 = NormalDist().inv_cdf(BANDS["upper"])


def bands(quantiles: Sequence[float] = ()) -> dict[str, float]:
    """The columns of a forecast with their levels: the usual three, then `quantile_0.1` and so on."""
    levels = np.ravel(quantiles)
    if levels.dtype.kind != "f" or not ((levels > 0) & (levels < 1)).all():
        raise InputError("Each of the quantiles must lie between 0 and 1, such as 0.9.")
    return BANDS | {f"quantile_{level}": level for level in levels.tolist()}
