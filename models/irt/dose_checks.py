"""How well the dose model describes some people's doses: the paper's Figure 2."""

from itertools import pairwise

import numpy as np
import polars as pl
from scipy.special import chdtrc
from sklearn.base import clone

from nigra.errors import UnsupportedDataError
from nigra.models import settings
from nigra.models.bands import BANDS
from nigra.models.frames import Floats, Frame, Ints, columns_of, like
from nigra.models.irt import quadrature as q
from nigra.models.irt.dose_curve import PAPER_MODELS, dose_at
from nigra.models.irt.model import IRTLED
from nigra.models.irt.simulation import LEAST_DOSE
from nigra.models.panel import KEYS

PERCENTILES = (2.5, 50.0, 97.5)
MOST_BINS, BIN_SIZE = 10, 80  # doses: fewer leave the outer percentiles to one or two of them


def dose_predictions(model: IRTLED, visits: Frame) -> Frame:
    """Each `ledd` by `months` of treatment, beside what the untreated exam and the age predict with no dose seen.

    `typical` has no personal factors; `median`, `lower` and `upper` are as in `forecast`. A dose that cannot be
    forecast is left out.
    """
    return like(_predictions(model, visits)[0], visits)


def dose_accuracy(predictions: Frame) -> Frame:
    """One row for some `dose_predictions`. `r_squared` is the paper's: that of the doses regressed on `typical`."""
    ledd = pl.col("ledd")
    table = columns_of(predictions, ["participant_id", "ledd", "typical", "median", "lower", "upper"]).select(
        people=pl.col("participant_id").n_unique(),
        doses=pl.len(),
        r_squared=pl.corr("ledd", "typical") ** 2,
        mean_absolute_error=(ledd - pl.col("median")).abs().mean(),
        coverage=ledd.is_between("lower", "upper").mean(),
    )
    return like(table, predictions)


def paper_models(model: IRTLED, visits: Frame) -> dict[int, IRTLED]:
    """Models 1, 2 and 3, fitted to `visits` with the items of `model`."""
    return {number: clone(model).set_params(dose_model=number, covariates=()).fit(visits) for number in PAPER_MODELS}


def likelihood_ratios(models: dict[int, IRTLED]) -> pl.DataFrame:
    """Each of `paper_models` with its `objective`, and its `p_value` against the one before if both converged."""
    if not all(model.dose_ for model in models.values()):
        raise UnsupportedDataError("The models were fitted without doses; fit them to more doses.")
    objectives = {number: model.metrics()["dose_objective"] for number, model in models.items()}
    p_values: list[float | None] = [None]
    for smaller, larger in pairwise(models):
        degrees, gain = len(PAPER_MODELS[larger]) - len(PAPER_MODELS[smaller]), objectives[smaller] - objectives[larger]
        sound = models[smaller].converged_ and models[larger].converged_
        p_values.append(float(chdtrc(degrees, max(gain, 0))) if sound else None)
    table = {"model": [*models], "objective": [*objectives.values()], "p_value": pl.Series(p_values, dtype=pl.Float64)}
    return pl.DataFrame(table | {"converged": [model.converged_ for model in models.values()]})


def visual_predictive_check(model: IRTLED, visits: Frame, replicates: int = 200, seed: int = 0) -> Frame:
    """Each `percentile` of the doses in bins of time: `observed`, and its `median`, `lower` and `upper` in replicates.

    A replicate keeps everyone's exam, age and dose times, and draws their personal factors and noise afresh. The bins
    hold about equal numbers of `doses`, and `months` is a bin's median.
    """
    settings.check(replicates=replicates, seed=seed)
    table, priors, person = _predictions(model, visits)
    months, rng = table["months"].to_numpy(), np.random.default_rng(seed)
    count, rounded = np.clip(len(months) // BIN_SIZE, 1, MOST_BINS), months.round(6)
    which = np.searchsorted(np.quantile(rounded, np.arange(1, count) / count), rounded)
    bins = [np.flatnonzero(which == each) for each in np.unique(which)]
    means = priors[:, [q.MEAN_START, q.MEAN_RATE]]
    precisions = priors[:, [[q.PRECISION_START, q.PRECISION_CROSS], [q.PRECISION_CROSS, q.PRECISION_RATE]]]
    roots = np.linalg.cholesky(np.linalg.inv(precisions))

    def percentiles(doses: Floats) -> Floats:
        return np.concatenate([np.percentile(doses[rows], PERCENTILES) for rows in bins])

    def replicate() -> Floats:
        start, rate = np.exp(means + np.einsum("pij,pj->pi", roots, rng.normal(size=means.shape)))[person].T
        curve = dose_at(start, priors[person, q.CEILING], rate, months)
        return percentiles(rng.normal(curve, np.exp(priors[person, q.LOG_NOISE])).clip(LEAST_DOSE))

    median, lower, upper = np.quantile([replicate() for _ in range(replicates)], list(BANDS.values()), axis=0)
    result = {
        "months": np.repeat([np.median(months[rows]) for rows in bins], len(PERCENTILES)),
        "doses": np.repeat([len(rows) for rows in bins], len(PERCENTILES)),
        "percentile": np.tile(PERCENTILES, len(bins)),
        "observed": percentiles(table["ledd"].to_numpy()),
    }
    return like(pl.DataFrame(result | {"median": median, "lower": lower, "upper": upper}), visits)


def _predictions(model: IRTLED, visits: Frame) -> tuple[pl.DataFrame, Floats, Ints]:
    """The table, each person's prior, and whose each dose is."""
    scorer = model.scorer(visits)
    rows, months, outlook = scorer.doses_from_exam()
    if not (given := ~np.isnan(outlook.quantiles[:, 0])).any():
        raise UnsupportedDataError("No dose can be forecast; see the ledd_reason that predict gives.")
    panel, rows, months, priors = scorer.history.panel, rows[given], months[given], outlook.priors[given]
    start, rate = np.exp(priors[:, [q.MEAN_START, q.MEAN_RATE]]).T
    columns = {"months": months, "ledd": scorer.history.ledd[rows]}
    columns["typical"] = dose_at(start, priors[:, q.CEILING], rate, months)
    columns |= dict(zip(BANDS, outlook.quantiles[given].T, strict=True))
    _, first, person = np.unique(panel.person[rows], return_index=True, return_inverse=True)
    return panel.table.select(KEYS)[rows].hstack(pl.DataFrame(columns)), priors[first], person
