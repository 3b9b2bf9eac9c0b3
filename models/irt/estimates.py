"""The rows of a summary table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from nigra.models.bands import Z_95


@dataclass(frozen=True)
class Estimate:
    """A parameter with its standard error and 95% interval, which are None where the fit cannot give them."""

    parameter: str
    estimate: float
    lower: float | None = None
    upper: float | None = None
    standard_error: float | None = None

    @classmethod
    def wald(cls, parameter: str, value: float, error: float, positive: bool = False) -> Self:
        """A symmetric interval, on the log scale if `positive`. An `error` of 0 or NaN gives none."""
        if not error > 0:
            return cls(parameter, float(value))
        reach = np.array([-Z_95, Z_95]) * error
        lower, upper = value * np.exp((reach / value).clip(max=700)) if positive else value + reach
        return cls(parameter, float(value), float(lower), float(upper), float(error))

    def within(self, lower: float, upper: float | None) -> Self:
        return replace(self, lower=float(lower), upper=upper) if self.standard_error else self


def summary_table(estimates: Sequence[Estimate]) -> pl.DataFrame:
    """A row per estimate, with the relative standard error in percent."""
    schema = {"parameter": pl.String} | dict.fromkeys(["estimate", "lower", "upper", "standard_error"], pl.Float64)
    table = pl.DataFrame([vars(estimate) for estimate in estimates], schema=schema)
    return table.with_columns(rse_percent=100 * pl.col("standard_error") / pl.col("estimate").abs())
