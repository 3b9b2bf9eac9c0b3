"""Rules that admit only some people to a trial, by what is known of them at entry."""

from dataclasses import dataclass
from math import inf
from typing import Self

import numpy as np

from nigra.errors import InputError
from nigra.models.frames import Bools, Floats


@dataclass(frozen=True)
class Rule:
    column: str
    lowest: float = -inf
    highest: float = inf

    @classmethod
    def parse(cls, text: str) -> Self:
        """From `state=3`, `state=2..4`, `moca=26..`, `age=..65`, or a name alone for its upper half."""
        column, has_limits, limits = (part.strip() for part in text.partition("="))
        low, is_range, high = (part.strip() for part in limits.partition(".."))
        try:
            lowest, highest = float(low or -inf), float((high if is_range else low) or inf)
        except ValueError:
            lowest, highest = inf, -inf
        is_open = (lowest, highest) == (-inf, inf)
        if not column or {"<", ">"} & set(column) or not lowest <= highest or (has_limits and is_open):
            raise InputError(
                f"The enrichment {text!r} cannot be read; write NAME, NAME=3, NAME=2..4, NAME=2.. or NAME=..4."
            )
        return cls(column, lowest, highest)

    def settled(self, values: Floats) -> Rule:
        """This rule or, if it has no limits, the round lower limit that admits closest to half of `values`."""
        values = np.sort(values[~np.isnan(values)])
        if (self.lowest, self.highest) != (-inf, inf) or not len(values) or values[0] == values[-1]:
            return self
        cuts = np.unique(values.round(1 - int(np.floor(np.log10(values.std())))))[1:]
        return Rule(self.column, float(cuts[np.abs(np.searchsorted(values, cuts) - len(values) / 2).argmin()]))

    def admits(self, values: Floats) -> Bools:
        return (self.lowest <= values) & (values <= self.highest)

    def __str__(self) -> str:
        lowest, highest = f"{self.lowest:z.10g}", f"{self.highest:z.10g}"
        if self.lowest == self.highest:
            return f"{self.column} {lowest}"
        if self.highest == inf:
            return self.column if self.lowest == -inf else f"{self.column} {lowest} or more"
        return f"{self.column} up to {highest}" if self.lowest == -inf else f"{self.column} {lowest} to {highest}"
