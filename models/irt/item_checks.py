"""How well a graded response model describes some exams: likelihood profiles and item fit."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import chdtrc, softmax

from nigra.errors import UnsupportedDataError
from nigra.models.frames import Floats, Frame, Ints, columns_of, like, require_any
from nigra.models.irt.calibration import LOG_WEIGHTS, NODES
from nigra.models.irt.checks import refuse_faults
from nigra.models.irt.exams import Exams, source_columns
from nigra.models.irt.graded_response import GradedResponse
from nigra.models.irt.items import MISSING, Item, categories

PROFILE_SEVERITIES = tuple(np.arange(-60, 61) / 10)
MOST_GROUPS, FEWEST_GROUPS, GROUP_SIZE = 10, 3, 15


def likelihood_profile(model: GradedResponse, exams: Frame, severities: ArrayLike = PROFILE_SEVERITIES) -> Frame:
    """For each `row` of `exams` that rates an item, the `log_likelihood` and posterior `density` at each `severity`."""
    rows, codes = read_codes(model, exams)
    grid = np.ravel(severities).astype(float)
    log_likelihood = log_likelihoods(model.items_, codes, grid)
    fine = np.linspace(-10, 10, 201)
    evidence = np.trapezoid(np.exp(log_likelihoods(model.items_, codes, fine) - fine**2 / 2), fine)
    table = {
        "row": rows.repeat(len(grid)),
        "severity": np.tile(grid, len(rows)),
        "log_likelihood": log_likelihood.ravel(),
        "density": (np.exp(log_likelihood - grid**2 / 2) / evidence[:, None]).ravel(),
    }
    return like(pl.DataFrame(table), exams)


def item_fit(model: GradedResponse, exams: Frame, trained_on: bool = True) -> Frame:
    """Each `item` against what the same exams' other items predict of it. Give one exam per person.

    `mean_square` is 1 if the item is as noisy as the model says. `chi_square` compares observed and expected ratings in
    groups of rising expectation; if the model was `trained_on` these exams, it loses two degrees of freedom.
    """
    _, codes = read_codes(model, exams)
    joint = log_likelihoods(model.items_, codes, NODES) + LOG_WEIGHTS
    results = []
    for item, column in zip(model.items_, codes.T, strict=True):
        rated, table = column != MISSING, item.log_probabilities(NODES)
        result: dict[str, object] = {"item": item.name, "exams": rated.sum()}
        if rated.any():
            chances = softmax(joint[rated] - table[column[rated]], axis=1) @ np.exp(table).T
            expected = chances @ item.ratings
            residual, variance = item.ratings[column[rated]] - expected, chances @ item.ratings**2 - expected**2
            result["mean_square"] = (residual**2).sum() / variance.sum()
            result |= _grouped_test(expected, residual, variance, 2 * trained_on)
        results.append(result)
    schema = {"item": pl.String, "exams": pl.Int64, "mean_square": pl.Float64, "chi_square": pl.Float64}
    return like(pl.DataFrame(results, schema=schema | {"degrees_of_freedom": pl.Int64, "p_value": pl.Float64}), exams)


def read_codes(model: GradedResponse, exams: Frame) -> tuple[Ints, Ints]:
    """The rows that rate an item, and their (exams, items) categories."""
    model.require_fitted()
    sources = source_columns(model.names)
    table = columns_of(exams, [], sources)
    require_any(exams, sources)
    read = Exams.of(table, model.limits)
    refuse_faults(read.faults)
    if not len(read.rows):
        raise UnsupportedDataError("No row rates any of the model's items; give at least one exam.")
    pairs = zip(model.items_, read.ratings.T, strict=True)
    return read.rows, np.column_stack([categories(column, item.ratings) for item, column in pairs])


def log_likelihoods(items: list[Item], codes: Ints, grid: Floats) -> Floats:
    total = np.zeros((len(codes), len(grid)))
    for item, column in zip(items, codes.T, strict=True):
        total += np.vstack([item.log_probabilities(grid), np.zeros(len(grid))])[column]  # MISSING is the last row
    return total


def _grouped_test(expected: Floats, residual: Floats, variance: Floats, spent: int) -> dict[str, float]:
    """Equal expectations share a group, so the order of the rows is moot. Too few groups give no test."""
    count = max(min(MOST_GROUPS, len(expected) // GROUP_SIZE), 1)
    rounded = expected.round(9)
    _, group = np.unique(
        np.searchsorted(np.quantile(rounded, np.arange(1, count) / count), rounded), return_inverse=True
    )
    if (groups := group.max() + 1) < FEWEST_GROUPS:
        return {}
    statistic = (np.bincount(group, residual) ** 2 / np.bincount(group, variance)).sum()
    return {"chi_square": statistic, "degrees_of_freedom": groups - spent, "p_value": chdtrc(groups - spent, statistic)}
