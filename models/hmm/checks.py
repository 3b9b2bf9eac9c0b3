"""Checks of settings and training data that both models make."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from nigra.errors import InputError
from nigra.models.frames import Bools, Floats, Frame
from nigra.models.panel import KEYS


def check_features(features: Sequence[str], reserved: Sequence[str | None]) -> None:
    if isinstance(features, str) or not len(features) or len(set(features)) < len(features):
        raise InputError("features must be a list of one or more column names, each given once.")
    if taken := [name for name in features if name in (*KEYS, *reserved)]:
        raise InputError(f"Column {taken[0]!r} already has another role; take it out of features.")


def check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}.")


def varying(values: Floats) -> Bools:
    """Which columns have two different values."""
    result: Bools = np.fmax.reduce(values, initial=-np.inf) > np.fmin.reduce(values, initial=np.inf)
    return result


def require_a_measure(visits: Frame, features: Sequence[str]) -> None:
    if len(visits) and not any(name in visits.columns for name in features):
        raise InputError(f"The frame has none of the model's features, such as {features[0]!r}; add or rename columns.")
