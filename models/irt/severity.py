"""The posterior of the severity behind one exam, under a standard normal prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from nigra.models.compiled import fast_kernel
from nigra.models.flags import unlike
from nigra.models.frames import Bools, Floats, Ints
from nigra.models.irt.items import MISSING, Item, categories

GRID = np.linspace(-10, 10, 501)
USUAL = 3.0  # SDs of the training people's severities
NEGLIGIBLE = 18.0  # a fall in log density


@dataclass(frozen=True)
class Severity:
    """One entry per exam, NaN where no item is rated. `lower` and `upper` bound the central 95%."""

    mode: Floats
    mean: Floats
    sd: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, items: Sequence[Item], values: Floats) -> Self:
        """From (exams, items) ratings."""
        tables = [item.log_probabilities(GRID) for item in items]
        rows, first = np.empty(values.shape, dtype=np.int64), 0
        for column, item in enumerate(items):
            codes = categories(values[:, column], item.ratings)
            rows[:, column] = np.where(codes == MISSING, MISSING, first + codes)
            first += len(item.ratings)
        result = np.full((5, len(values)), np.nan)
        _summarise(np.vstack(tables), rows, GRID, result)
        return cls(*result)

    def at(self, rows: Ints) -> Severity:
        """The entries at `rows`; row -1 is none."""
        return Severity(*(np.append(values, np.nan)[rows] for values in vars(self).values()))

    def flags(self, name: str) -> dict[str, Bools]:
        return unlike([name], np.abs(self.mode[:, None]) > USUAL)

    def columns(self, name: str) -> dict[str, Floats]:
        return {
            name: self.mode,
            f"{name}_lower": self.lower,
            f"{name}_upper": self.upper,
            f"{name}_percentile": 100 * ndtr(self.mode),
            f"{name}_mean": self.mean,
            f"{name}_sd": self.sd,
        }


@fast_kernel
def _summarise(table: Floats, rows: Ints, grid: Floats, result: Floats) -> None:
    size, step = len(grid), grid[1] - grid[0]
    density = np.empty(size)
    for exam in range(len(rows)):
        rated = False
        for row in rows[exam]:
            if row != MISSING:
                for node in range(size):
                    density[node] = table[row, node] + (density[node] if rated else -0.5 * grid[node] ** 2)
                rated = True
        if not rated:
            continue
        # The density is log-concave, so bisection finds its one peak.
        peak, beyond = 1, size - 2
        while peak < beyond:
            middle = (peak + beyond) // 2
            if density[middle + 1] > density[middle]:
                peak = middle + 1
            else:
                beyond = middle
        left, top, right = density[peak - 1], density[peak], density[peak + 1]
        result[0, exam] = grid[peak] + step * (right - left) / (2 * (2 * top - left - right))
        first = peak
        while first > 0 and density[first] > top - NEGLIGIBLE:
            first -= 1
        last, total, moment, square = first, 0.0, 0.0, 0.0
        while last < size and (last <= peak or density[last] > top - NEGLIGIBLE):
            density[last] = weight = np.exp(density[last] - top)
            total, moment, square = total + weight, moment + weight * grid[last], square + weight * grid[last] ** 2
            last += 1
        result[1, exam] = moment / total
        result[2, exam] = np.sqrt(square / total - (moment / total) ** 2)
        for slot, node, way in ((3, first, 1), (4, last - 1, -1)):
            tail = 0.025 * total
            while tail > density[node]:
                tail -= density[node]
                node += way
            result[slot, exam] = grid[node] + way * step * (tail / density[node] - 0.5)
