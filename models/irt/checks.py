"""Checks of times and ratings."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from nigra.errors import InputError
from nigra.models.frames import Bools, Floats


def check_months(months: ArrayLike) -> Floats:
    times = np.ravel(months)
    if not len(times) or times.dtype.kind not in "iuf" or not (np.isfinite(times) & (times >= 0)).all():
        raise InputError("months must list one or more times since treatment began, none negative.")
    return times.astype(float)


def refuse_faults(faults: Mapping[str, Bools]) -> None:
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"In {rows.sum()} of the rows {fault}; correct them or leave them missing.")
