"""A score that predicts a person's slope from what is known at entry, for the trial's analysis to adjust for."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn.linear_model import RidgeCV

from nigra.errors import UnsupportedDataError
from nigra.models.frames import Floats, Ints
from nigra.models.trial.entry import FollowUp

FOLDS = 10
_PENALTIES = np.logspace(0, 5, 16)
_MOST_SDS = 4  # so that one wild value does not decide a score


@dataclass(frozen=True)
class Prognosis:
    scores: Floats  # by person, each from a regression that left them out
    weights: pl.DataFrame  # `measure`, `mean`, `sd` and `weight`, from everyone


def prognosis(known: dict[str, Floats], later: FollowUp, order: Ints) -> Prognosis:
    """Ridge regression of people's own slopes on the standardised `known`, in which a missing value is the mean.

    `order` is a random order of the people, which decides their folds.
    """
    usable = {name: values for name, values in known.items() if len(np.unique(values[~np.isnan(values)])) > 1}
    if not usable:
        raise UnsupportedDataError("Nothing to adjust for differs between people at entry; name other measures.")
    features = np.column_stack(list(usable.values()))
    mean, sd = np.nanmean(features, axis=0), np.nanstd(features, axis=0)
    features = np.nan_to_num((features - mean) / sd).clip(-_MOST_SDS, _MOST_SDS)
    people, slopes, precisions = _own_slopes(later)

    def weights(taken: Ints) -> Floats:
        ridge = RidgeCV(_PENALTIES).fit(features[people[taken]], slopes[taken], precisions[taken])
        return np.asarray(ridge.coef_)

    # No intercept: each fold's would mirror the mean of those left out, and pass for a prediction.
    folds = order % FOLDS
    by_fold = np.array([weights(np.flatnonzero(folds[people] != fold)) for fold in range(FOLDS)])
    table = {"measure": list(usable), "mean": mean, "sd": sd, "weight": weights(np.arange(len(people)))}
    return Prognosis((features * by_fold[folds]).sum(axis=1), pl.DataFrame(table))


def _own_slopes(later: FollowUp) -> tuple[Ints, Floats, Floats]:
    """The people who have a least-squares slope, that slope, and its relative precision as a draw from all slopes."""
    years, values = (pl.col(name) - pl.col(name).mean() for name in ("years", "values"))
    lines = (
        pl.DataFrame(vars(later))
        .group_by("person", maintain_order=True)
        .agg(squares=(years**2).sum(), products=(years * values).sum(), times=pl.col("years").n_unique())
        .filter(pl.col("times") > 1)
    )
    fit, squares = later.fit(), lines["squares"].to_numpy()
    precisions = 1 / (fit.covariance[1, 1] + fit.noise_variance / squares)
    return lines["person"].to_numpy(), lines["products"].to_numpy() / squares, precisions / precisions.mean()
