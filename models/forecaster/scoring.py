"""Forecasts for new people, in their outcomes' own units."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
from scipy.special import ndtri

from nigra.models.bands import BANDS
from nigra.models.forecaster.correction import Correction
from nigra.models.forecaster.dynamics import Dynamics
from nigra.models.forecaster.reading import Read, Reader
from nigra.models.forecaster.series import Series
from nigra.models.frames import Bools, Floats, Frame, Ints, columns_of, like
from nigra.models.ltjmm.scoring import _last_rows
from nigra.models.panel import KEYS, Panel

type Masks = dict[str, Bools]

PART = 16_384  # visits, or forecasts, computed at a time
USUAL_SDS = 4.0
TOO_LATE = "the forecast is for a time beyond the training data's follow-up"


@dataclass(frozen=True)
class Scorer:
    """All that forecasting a person needs."""

    reader: Reader
    dynamics: Dynamics
    corrections: list[Correction]
    follow_up: float  # in spans

    def predict(self, visits: Frame, ahead: float, hindsight: bool) -> Frame:
        panel = self.reader.panel(visits)
        read, after = self.reader.read(panel), panel.horizon(hindsight)
        later = self._later(read, after, panel.years + ahead, read.held[after if hindsight else panel.horizon()])
        found = self._quantiles(read.series, after, later, BANDS)
        columns = {
            f"{name}_forecast{'' if band == 'median' else f'_{band}'}": found[position, :, k]
            for k, name in enumerate(self.reader.scales)
            for position, band in enumerate(BANDS)
        }
        measures, flags = self._evidence(panel, read, after, later)
        return panel.scores(columns, measures=measures, flags=flags)

    def forecast(self, visits: Frame, at: Frame, levels: dict[str, float]) -> Frame:
        panel, future = self.reader.panel(visits), Panel.of(at, optional=self.reader.names)
        read, last = self.reader.read(panel), _last_rows(panel, future)
        known = np.flatnonzero(last >= 0)
        known = known[np.argsort(last[known], kind="stable")]
        after, given = last[known], self.reader.given(future)[known]
        later = self._later(read, after, future.years[known], np.where(np.isnan(given), read.held[after], given))
        outcomes = list(self.reader.scales)
        found = np.full((len(levels), len(future), len(outcomes)), np.nan)
        found[:, future.order[known]] = self._quantiles(read.series, after, later, levels)

        def everywhere(masks: Masks) -> Masks:
            whole = np.zeros((len(masks), len(future)), dtype=bool)
            whole[:, known] = list(masks.values())
            return dict(zip(masks, whole, strict=True))

        measures, flags = map(everywhere, self._evidence(panel, read, after, later))
        notes = columns_of(future.scores({"any": future.years}, measures=measures, flags=flags), _NOTED)
        found[:, notes["reason"].is_not_null().to_numpy()] = np.nan
        notes = notes.with_columns(pl.col(_NOTED[2:]).cast(pl.String)).with_columns(columns_of(at, KEYS))
        notes = notes[np.arange(len(future)).repeat(len(outcomes))]
        outcome = pl.Series("outcome", outcomes).gather(np.tile(np.arange(len(outcomes)), len(future)))
        bands = [pl.Series(band, values.ravel()) for band, values in zip(levels, found, strict=True)]
        return like(notes.select(KEYS).hstack([outcome, *bands]).hstack(notes.drop(KEYS)), at)

    def simulate(self, at: Frame, seed: int) -> Frame:
        panel = Panel.of(columns_of(at, KEYS, self.reader.names), self.reader.names, list(self.reader.scales))
        scores = self.dynamics.simulate(self.reader.read(panel).series, np.random.default_rng(seed))
        values = {name: scale.to_values(scores[:, k]) for k, (name, scale) in enumerate(self.reader.scales.items())}
        return like(panel.table.with_columns(pl.DataFrame(values))[np.argsort(panel.order)], at, same_rows=True)

    def _later(self, read: Read, after: Ints, years: Floats, covariates: Floats) -> Series:
        time, placed = self.reader.place(years, read.entry[after], covariates)
        return Series(read.series.person[after], time, placed, np.empty((len(after), 0)))

    def _quantiles(self, series: Series, after: Ints, later: Series, levels: dict[str, float]) -> Floats:
        """The (levels, queries, outcomes) forecasts of `later`, each from the rows up to the sorted `after`."""
        scores = ndtri(list(levels.values()))
        found = np.empty((len(self.corrections), len(levels), len(after)))
        edges = np.union1d(np.searchsorted(after, np.arange(0, len(series), PART)), np.arange(0, len(after), PART))
        for low, high in pairwise(np.union1d(edges, [len(after)])):
            first = np.searchsorted(series.person, series.person[after[low]])
            history, asked, rows = series[first : after[high - 1] + 1], later[low:high], after[low:high] - first
            is_past = asked.time < history.time[rows]
            outlook = self.dynamics.outlook(history, rows[~is_past], asked[~is_past])
            past = self.dynamics.between(history, asked[is_past]) if is_past.any() else None
            for k, (scale, correction) in enumerate(zip(self.reader.scales.values(), self.corrections, strict=True)):
                part = np.empty((len(levels), high - low))
                part[:, ~is_past] = correction.quantiles(outlook, k, scale.sign * scores)
                if past:
                    part[:, is_past] = past[0][:, k] + np.outer(scale.sign * scores, past[1][:, k])
                found[k, :, low:high] = scale.to_values(part)
        return found.transpose(1, 2, 0)

    def _evidence(self, panel: Panel, read: Read, after: Ints, later: Series) -> tuple[Masks, Masks]:
        """The measures and the flags of each forecast."""
        reader, values, outcomes = self.reader, read.series.values, list(self.reader.scales)
        strange = [np.abs(values) > USUAL_SDS, reader.by_covariate(np.abs(read.held) > USUAL_SDS)]
        unusual = panel.seen(np.hstack(strange))[after]
        unusual[:, len(outcomes) :] |= reader.by_covariate(np.abs(later.covariates) > USUAL_SDS)
        absent = panel.seen(reader.by_covariate(np.isnan(read.held)))[after]
        flags = {
            f"{name} is unlike the training data": mask
            for name, mask in zip(outcomes + reader.names, unusual.T, strict=True)
        }
        flags |= {
            f"{name} is unknown, so the average was taken": mask
            for name, mask in zip(reader.names, absent.T, strict=True)
        }
        flags["years is unlike the training data"] = panel.seen(read.series.time[:, None] < -0.5)[after, 0]
        flags[TOO_LATE] = later.time > self.follow_up
        return dict(zip(outcomes, panel.seen(~np.isnan(values))[after].T, strict=True)), flags


_NOTED = [*KEYS, "measures", "flags", "reason"]
