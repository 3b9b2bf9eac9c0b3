"""The state-space model's parameters by name, with intervals from the fits that each left out a fold."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import polars as pl
from scipy.stats import t

from nigra.models.bands import BANDS
from nigra.models.forecaster.dynamics import Dynamics
from nigra.models.forecaster.scoring import Scorer

type Entry = tuple[str, float, np.ufunc]  # a name, a value without bounds, and the way back from it

_BLOCKS = ("level", "slope", "swing")


def estimates(scorer: Scorer, folds: list[Dynamics]) -> pl.DataFrame:
    """A row for each parameter that the data speak of, with a jackknife's interval."""
    rows = []
    for (name, value, back), *left_out in zip(
        *(_entries(scorer, each) for each in [scorer.dynamics, *folds]), strict=True
    ):
        error = np.sqrt((len(folds) - 1) * np.var([other for _, other, _ in left_out]))
        if error:  # a constant covariate has none
            rows.append((name, *back(value + error * t.ppf(list(BANDS.values()), len(folds) - 1))))
    return pl.DataFrame(rows, schema=["parameter", "estimate", "lower", "upper"], orient="row")


def _entries(scorer: Scorer, model: Dynamics) -> Iterator[Entry]:
    """Of an outcome that is not followed, only the population's level is known: the rest is the prior."""
    reader, names, sds = scorer.reader, list(scorer.reader.links), np.sqrt(np.diag(model.covariance))
    followed, count, span = np.flatnonzero(scorer.followed), len(names), reader.span
    units = {label: sd for each in reader.covariates for label, sd in zip(each.labels, each.sd, strict=True)}
    units |= {"years at entry": reader.entry_sd} if reader.entry_sd else {}
    level, line, on_level, on_slope = np.split(model.effects, np.cumsum([1, 1 + len(model.knots), len(units)]))
    slopes = dict(zip([0, *model.knots * span], line.cumsum(axis=0) / span, strict=True))
    for k, name in enumerate(names):
        yield f"level[{name}]", level[0, k], np.positive
        for (label, unit), effect in zip(units.items(), on_level[:, k], strict=True):
            yield f"level[{name},{label}]", effect / unit, np.positive
        if k not in followed:
            continue
        for year, slope in slopes.items():
            yield f"slope[{name},from year {year:.3g}]", slope[k], np.positive
        for (label, unit), effect in zip(units.items(), on_slope[:, k], strict=True):
            yield f"slope[{name},{label}]", effect / unit / span, np.positive
        for block, sd in zip(_BLOCKS, sds[k::count] / [1, span, 1], strict=True):
            yield f"{block}_sd[{name}]", np.log(sd), np.exp
        yield f"noise_sd[{name}]", np.log(model.noise[k]) / 2, np.exp
        yield f"half_life[{name}]", np.log(np.log(2) * span / model.rate[k - count]), np.exp

    pairs = [(k, count + k) for k in followed]
    pairs += [pair for block in range(len(_BLOCKS)) for pair in combinations(block * count + followed, 2)]
    for i, j in pairs:
        first, second = (f"{_BLOCKS[entry // count]}:{names[entry % count]}" for entry in (i, j))
        yield f"correlation[{first},{second}]", np.arctanh(model.covariance[i, j] / sds[i] / sds[j]), np.tanh
