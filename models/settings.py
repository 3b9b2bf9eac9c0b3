"""Checks of the settings that the models of trajectories have. Each model has only some of them."""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

from nigra.errors import InputError
from nigra.models.panel import KEYS

CHOICES = {
    "transform": ("normal_scores", None),
    "effects": ("correlated", "independent"),
    "method": ("nuts", "laplace"),
}
LEAST = {"chains": 2, "draws": 100, "max_draws": 100, "seed": 0}


def check(settings: Mapping[str, Any]) -> None:
    for setting in ("outcomes", "lower_is_worse", "covariates", "variance_covariates"):
        names = settings.get(setting, ())
        # A set has no order, and the order of the outcomes is part of the model.
        listed = isinstance(names, Collection) and not isinstance(names, str | set | frozenset)
        if not listed or not all(isinstance(name, str) for name in names):
            raise InputError(f"{setting} must be a list of column names.")
        if len(set(names)) < len(names) or set(names) & set(KEYS):
            raise InputError(f"{setting} repeats a column or names participant_id or years; take that one out.")
    if not (outcomes := set(settings["outcomes"])):
        raise InputError("outcomes is empty; name at least one column.")
    if strangers := set(settings["lower_is_worse"]) - outcomes:
        raise InputError(f"lower_is_worse names {min(strangers)!r}, which is not among the outcomes; correct it.")
    if both := outcomes & {*settings["covariates"], *settings.get("variance_covariates", ())}:
        raise InputError(f"{min(both)!r} is both an outcome and a covariate; keep it as one of them.")
    if not isinstance(settings.get("group"), str | None):
        raise InputError("group must be the name of one column, or None.")
    for setting, choices in CHOICES.items():
        if setting in settings and settings[setting] not in choices:
            raise InputError(f"{setting} must be {' or '.join(map(repr, choices))}.")
    for setting, least in LEAST.items():
        if not isinstance(number := settings.get(setting, least), Integral) or number < least:
            raise InputError(f"{setting} must be a whole number of at least {least}.")
