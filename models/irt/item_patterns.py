"""Observed ratings beside the model's: item curves, mirror plots and residual correlations. Give one exam each."""

import numpy as np
import polars as pl
from scipy.special import softmax
from scipy.stats import binom

from nigra.models.frames import Floats, Frame, like
from nigra.models.irt.calibration import LOG_WEIGHTS, NODES
from nigra.models.irt.graded_response import FEWEST_PEOPLE, GradedResponse
from nigra.models.irt.item_checks import log_likelihoods, read_codes
from nigra.models.irt.items import MISSING, Item
from nigra.models.irt.model import IRTLED
from nigra.models.irt.severity import Severity


def item_curves(model: GradedResponse, exams: Frame) -> Frame:
    """Each `item`'s `expected` and `observed` mean rating by `severity`, and the number of `exams` behind the latter.

    An exam is spread over the severities by its posterior. Placing it at its estimate would steepen the observed curve.
    """
    _, codes = read_codes(model, exams)
    posterior = softmax(log_likelihoods(model.items_, codes, NODES) + LOG_WEIGHTS, axis=1)
    tables = []
    for item, column in zip(model.items_, codes.T, strict=True):
        weights = posterior[rated := column != MISSING]
        table = {"item": item.name, "severity": NODES, "expected": _expected(item, NODES)}
        table |= {"observed": item.ratings[column[rated]] @ weights, "exams": weights.sum(axis=0)}
        tables.append(pl.DataFrame(table).with_columns(pl.col("observed") / pl.col("exams")))
    return like(pl.concat(tables), exams)


def rating_shares(model: GradedResponse, exams: Frame) -> Frame:
    """For mirror plots: the `observed` and `expected` share of each `item`'s each `rating`.

    `lower` and `upper` hold the share in at least 95% of samples of this size from the model's population.
    """
    _, codes = read_codes(model, exams)
    tables = []
    for item, column in zip(model.items_, codes.T, strict=True):
        counts = np.bincount(column[column != MISSING], minlength=len(item.ratings))
        if size := counts.sum():
            expected = np.exp(item.log_probabilities(NODES) + LOG_WEIGHTS).sum(axis=1)
            lower, upper = binom.interval(0.95, size, expected)
            table = {"item": item.name, "rating": item.ratings, "observed": counts / size, "expected": expected}
            tables.append(pl.DataFrame(table | {"lower": lower / size, "upper": upper / size}))
    return like(pl.concat(tables), exams)


def residual_correlations(model: IRTLED, exams: Frame) -> Frame:
    """The `correlation` of each `first` and `second` item, less their expected ratings at the estimated severities.

    Items that share a severity lean negative even under the model, by about 1 / (items - 1), as they estimate it.
    """
    model.require_fitted()
    residuals = {}
    for dimension in model.dimensions_.values():
        rows, codes = read_codes(dimension, exams)
        pairs = zip(dimension.items_, codes.T, strict=True)
        values = np.column_stack([np.append(item.ratings, np.nan)[column] for item, column in pairs])
        severity = Severity.of(dimension.items_, values).mode
        for item, column in zip(dimension.items_, values.T, strict=True):
            residuals[item.name] = np.full(len(exams), np.nan)
            residuals[item.name][rows] = column - _expected(item, severity)
    matrix = pl.DataFrame(residuals).to_pandas().corr(min_periods=FEWEST_PEOPLE).to_numpy()  # pairwise
    names, (first, second) = np.array([*residuals]), np.triu_indices(len(residuals), 1)
    table = {"first": names[first], "second": names[second], "correlation": matrix[first, second]}
    return like(pl.DataFrame(table), exams)


def _expected(item: Item, severity: Floats) -> Floats:
    return item.ratings @ np.exp(item.log_probabilities(severity))
