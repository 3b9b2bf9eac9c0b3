"""Checks of settings. A name means the same in every model that has it."""

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from nigra.errors import InputError, UnsupportedDataError, suggestion
from nigra.models.panel import KEYS

MEASURES = ("outcomes", "features", "items", "tremor_items", "nontremor_items")
LISTS = (*MEASURES, "lower_is_worse", "covariates", "variance_covariates")
CHOICES: dict[str, tuple[object, ...]] = {
    "transform": ("normal_scores", None),
    "effects": ("correlated", "independent"),
    "method": ("nuts", "laplace"),
    "covariance": ("full", "diagonal"),
    "thresholds": ("free", "equal_steps"),
    "dose_model": (1, 2, 3, "search"),
    "personal_offsets": (True, False, None),
    **dict.fromkeys(["personal_drug_effects", "anchored", "tie_pair"], (True, False)),
}
LEAST = {
    **dict.fromkeys(["seed", "num_starts", "num_shared", "controls"], 0),
    **dict.fromkeys(["num_states", "num_target", "max_iterations", "participants"], 1),
    **dict.fromkeys(["chains", "replicates"], 2),
    **dict.fromkeys(["draws", "max_draws"], 100),
}


def check(**settings: Any) -> None:
    """Refuse the first of `settings` that cannot be used, alone or with the others."""
    for name, value in settings.items():
        if rule := _broken_rule(name, value):
            raise InputError(f"{name} must be {rule}.")
        if name in MEASURES and not len(value):
            raise UnsupportedDataError(f"{name} is empty; name at least one column.")
    measures = {column for name in MEASURES for column in settings.get(name, ())}
    for name in ("lower_is_worse", "limits", "scales"):
        if (given := settings.get(name)) is not None and (strangers := set(given) - measures):
            first, among = min(strangers), "items" if name == "scales" else "outcomes"
            raise InputError(
                f"{name} names {first!r}{suggestion(first, measures)}, which is not among the {among}; correct it."
            )
    others = {settings.get("group"), settings.get("dose")}
    if both := measures & others.union(settings.get("covariates", ()), settings.get("variance_covariates", ())):
        raise InputError(f"{min(both)!r} is both a measure and a covariate, dose or group; keep it in one role.")


def _broken_rule(name: str, value: Any) -> str | None:
    if name in LISTS:
        # A set has no order, and the order of the columns is part of a model.
        is_listed = isinstance(value, Collection) and not isinstance(value, str | set | frozenset)
        if not is_listed or not all(isinstance(column, str) for column in value):
            return "a list of column names"
        if len(set(value)) < len(value) or set(value) & set(KEYS):
            return "a list that repeats no column, and has neither participant_id nor years"
    if name in CHOICES and not (np.ndim(value) == 0 and value in CHOICES[name]):
        return " or ".join(map(repr, CHOICES[name]))
    if name in LEAST and not (isinstance(value, Integral) and int(value) >= LEAST[name]):
        return f"a whole number of at least {LEAST[name]}"
    match name:
        case "group" | "dose" if not isinstance(value, str | None):
            return "the name of one column, or None"
        case "background" if not np.isscalar(value):
            return "the one value that marks controls"
        case "step_years" if not _is_positive(value):
            return "a positive number of years"
        case "years_ahead" if not (_is_positive(value) or (np.isscalar(value) and value == 0)):
            return "a number of years, such as 1 or 0.5"
        case "degrees_of_freedom" if value is not None and not _is_positive(value):
            return "a positive number, or None for normal noise"
        case "limits" | "scales" if value is not None and not _are_ranges(value, open_ended=name == "limits"):
            return 'each measure\'s least and greatest value, as {"moca": (0, 30)}'
    return None


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


def _are_ranges(ranges: Any, open_ended: bool) -> bool:
    def is_range(ends: Any) -> bool:
        if not isinstance(ends, tuple | list | np.ndarray) or len(ends) != 2:
            return False
        given = [end for end in ends if end is not None or not open_ended]
        return all(isinstance(end, Real) and np.isfinite(float(end)) for end in given) and all(np.diff(given) > 0)

    return isinstance(ranges, Mapping) and all(isinstance(key, str) and is_range(ends) for key, ends in ranges.items())
