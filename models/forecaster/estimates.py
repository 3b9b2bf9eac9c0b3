"""The state-space model's parameters by name, with intervals from the fits that each left out a fold."""

import numpy as np
import polars as pl
from scipy.stats import t

from nigra.models.bands import BANDS
from nigra.models.forecaster.dynamics import Dynamics
from nigra.models.forecaster.reading import Reader
from nigra.models.frames import Floats

_BLOCKS = ("level", "slope", "swing")
_BACK: dict[str, np.ufunc] = {"effects": np.positive, "logs": np.exp, "correlations": np.tanh}


def estimates(reader: Reader, dynamics: Dynamics, folds: list[Dynamics]) -> pl.DataFrame:
    """A row a parameter. The intervals are a jackknife's, taken where a parameter has no bounds."""
    tables, left_out = [], [_unbounded(reader, each) for each in folds]
    for kind, found in _unbounded(reader, dynamics).items():
        centre, others = np.array(list(found.values())), np.array([list(each[kind].values()) for each in left_out])
        half = t.ppf(BANDS["upper"], len(folds) - 1) * np.sqrt((len(folds) - 1) * others.var(axis=0))
        back = _BACK[kind]
        columns = {"estimate": back(centre), "lower": back(centre - half), "upper": back(centre + half)}
        tables.append(pl.DataFrame({"parameter": pl.Series(list(found), dtype=pl.String)} | columns))
    return pl.concat(tables)


def _unbounded(reader: Reader, model: Dynamics) -> dict[str, dict[str, float]]:
    outcomes, span, bends = list(reader.scales), reader.span, len(model.knots)
    # A person's slope slows with time, so it is given as their mean rate over the first span.
    labels = [label for covariate in reader.covariates for label in covariate.labels] + ["entry"] * bool(
        reader.entry_sd
    )
    units = np.concatenate(
        [*(covariate.sd for covariate in reader.covariates), [reader.entry_sd] * bool(reader.entry_sd)]
    )
    level, line, on_level, on_slope = np.split(model.effects, np.cumsum([1, 1 + bends, len(labels)]))
    since = [f"from year {knot * span:.3g}" for knot in model.knots]

    def named(kind: str, values: Floats, *terms: str) -> dict[str, float]:
        return {f"{kind}[{','.join([name, *terms])}]": value for name, value in zip(outcomes, values, strict=True)}

    effects = named("level", level[0])
    for terms, slopes in zip([[], *([each] for each in since)], line.cumsum(axis=0) / span, strict=True):
        effects |= named("slope", slopes, *terms)
    for label, unit, first, second in zip(labels, units, on_level, on_slope, strict=True):
        effects |= named("level", first / unit, label) | named("slope", second / unit / span, label)

    sds = np.sqrt(np.diag(model.covariance))
    logs: dict[str, float] = {}
    for block, values, unit in zip(_BLOCKS, np.split(sds, 3), (1, span, 1), strict=True):
        logs |= named(f"{block}_sd", np.log(values / unit))
    logs |= named("noise_sd", np.log(model.noise) / 2)
    logs |= named("half_life", np.log(np.log(2) * span / model.rate[-len(outcomes) :]))

    entries, matrix = (
        [f"{block}:{name}" for block in _BLOCKS for name in outcomes],
        model.covariance / np.outer(sds, sds),
    )
    correlations = {
        f"correlation[{entries[i]},{entries[j]}]": np.arctanh(matrix[i, j])
        for i, j in zip(*np.triu_indices(len(entries), 1), strict=True)
        if i // len(outcomes) == j // len(outcomes) or j == i + len(outcomes) < 2 * len(outcomes)
    }
    return {"effects": effects, "logs": logs, "correlations": correlations}
