"""Population parameters with 95% intervals, as `summary` shows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import polars as pl

from nigra.models.frames import Floats


@dataclass(frozen=True)
class Estimates:
    """One family of parameters, such as `mean[state, feature]`."""

    names: list[str]
    values: Floats  # (3, parameters): estimate, lower, upper

    @classmethod
    def of(
        cls, family: str, labels: Sequence[Sequence[object]], estimate: Floats, lower: Floats, upper: Floats
    ) -> Self:
        """Name an array's entries by the `labels` of its axes, leaving out those with no estimate."""
        names = np.array([f"{family}[{', '.join(map(str, place))}]" for place in product(*labels)], dtype=object)
        values = np.stack([estimate.ravel(), lower.ravel(), upper.ravel()])
        known = ~np.isnan(values[0])
        return cls(names[known].tolist(), values[:, known])


def summary_table(families: list[Estimates], method: str) -> pl.DataFrame:
    estimate, lower, upper = np.hstack([family.values for family in families])
    names = [name for family in families for name in family.names]
    return pl.DataFrame({"parameter": names, "estimate": estimate, "lower": lower, "upper": upper, "method": method})
