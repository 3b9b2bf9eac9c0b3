"""The flags that the models share, for people who are unlike the training data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nigra.models.frames import Bools, Floats
from nigra.models.panel import Panel

type Ranges = dict[str, tuple[float, float]]

USUAL_SDS = 4.0
FIRST_SDS = 3.0
OUTERMOST = 3  # the people whose mean stands for an extreme, so that a model holds nobody's own
TOO_LATE = "the time is beyond the training data's follow-up"
COPIED = "a visit is given twice, and counts twice"
NOT_COMPUTABLE = "a value is too far from those in training to be scored"


def unlike(names: Iterable[str], unusual: Bools) -> dict[str, Bools]:
    """A flag for each column of a (rows, names) mask."""
    return {f"{name} is unlike the training data": mask for name, mask in zip(names, unusual.T, strict=True)}


def outside(ranges: Mapping[str, Any], names: Sequence[str], values: Floats) -> Bools:
    """Which cells of a (rows, names) matrix lie outside their range, if they have one."""
    low, high = np.reshape([ranges.get(name, (-np.inf, np.inf)) for name in names], (-1, 2)).T
    return np.asarray((values < low) | (values > high))


def first_ranges(panel: Panel, names: Sequence[str]) -> Ranges:
    """Where people's first values lie: within `FIRST_SDS` of their mean, or as far out as the outermost people's.

    A value that is common late in follow-up may be unheard of at its start, where a model then draws it toward people
    who are nothing like this one.
    """
    values, ranges = panel.matrix(names), {}
    for name, column, rows in zip(names, values.T, panel.firsts(values).T, strict=True):
        counts = np.bincount(panel.person[rows])
        own = np.sort(np.bincount(panel.person[rows], column[rows])[counts > 0] / counts[counts > 0])
        if len(own) > OUTERMOST:
            mean, reach = own.mean(), FIRST_SDS * own.std()
            low, high = min(mean - reach, own[:OUTERMOST].mean()), max(mean + reach, own[-OUTERMOST:].mean())
            slack = 1e-9 * (high - low + abs(mean))  # a mean of equal values may round to either side of them
            ranges[name] = float(low - slack), float(high + slack)
    return ranges


def unusual_firsts(ranges: Ranges, panel: Panel, names: Sequence[str], values: Floats) -> Bools:
    """Which of the (rows, names) `values` are a person's first, and outside the `first_ranges`."""
    beyond = outside(ranges, names, values)
    return beyond & panel.firsts(values) if beyond.any() else beyond
