"""Checks of settings and columns that both classes make."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from nigra.errors import InputError
from nigra.models.frames import Bools, Floats, Frame


def check_names(setting: str, names: Sequence[str]) -> None:
    if isinstance(names, str) or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError(f"{setting} must be a list of column names, each named once.")


def check_whole(setting: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{setting} must be a whole number, at least {least}.")


def check_months(months: ArrayLike) -> Floats:
    times = np.ravel(months)
    if not len(times) or times.dtype.kind not in "iuf" or not (np.isfinite(times) & (times >= 0)).all():
        raise InputError("months must list one or more times since treatment began, none negative.")
    return times.astype(float)


def refuse_faults(faults: Mapping[str, Bools]) -> None:
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"In {rows.sum()} of the rows {fault}; correct them or leave them missing.")


def require_an_item(visits: Frame, names: Sequence[str]) -> None:
    if not any(name in visits.columns for name in names):
        raise InputError(f"The frame has none of the model's items, such as {names[0]!r}; add them or rename yours.")


def one_thread() -> AbstractContextManager[object]:
    """Keeps a fit's sums in one order, whatever the number of cores."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1)
    return limit


@cache  # finding the pools takes longer than a small fit
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
