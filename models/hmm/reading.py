"""From a frame of visits to the HMM's sequences, in the same way for training and for scoring."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nigra.models.flags import Ranges, unusual_firsts
from nigra.models.frames import Bools, Floats, Frame, require_any
from nigra.models.hmm.batches import offsets
from nigra.models.hmm.contrastive import ContrastiveLVM
from nigra.models.hmm.doses import Doses
from nigra.models.hmm.evidence import Evidence, Readout
from nigra.models.hmm.sequences import Sequences, blocks, to_steps
from nigra.models.panel import Panel

BLOCK_VISITS = 8000
ODD_SHARE = 0.05  # of the features, whose first values must be unusual for a flag: among many, one often is


@dataclass(frozen=True)
class Reading:
    """A panel as the algorithms see it. Visits at the same time are put in an order that owes nothing to the rows'."""

    panel: Panel
    data: Sequences
    origin: Floats  # (people,): the time of the first measured visit, which is step 0; infinite without one
    observed: Bools  # (visits, features)
    doses: Floats  # (visits,): as given
    at_least: Floats  # (visits,): the known part of an unknown dose
    unusual: Bools  # (visits,)
    copies: Bools  # (visits,)

    @property
    def measured(self) -> Bools:
        measured: Bools = self.observed.any(axis=1)
        return measured

    def so_far(self, mask: Bools, hindsight: bool = False) -> Bools:
        """Whether `mask` holds at any measured visit that a row's score rests on."""
        return self.panel.seen((mask & self.measured)[:, None], hindsight)[:, 0]


@dataclass(frozen=True)
class Reader:
    features: list[str]
    dose: str | None
    step_years: float
    doses: Doses
    readout: Readout
    contrast: ContrastiveLVM | None
    axes: Floats | None
    first_ranges: Ranges
    follow_up: float

    def panel(self, visits: Frame) -> Panel:
        doses = dose_columns(self.dose)
        panel = Panel.of(visits, doses[:1], [*doses[1:], *self.features])
        require_any(visits, self.features)
        return panel

    def read(self, panel: Panel) -> Reading:
        values = panel.matrix(self.features)
        doses, at_least = dose_values(panel, self.dose)
        if len(panel.tied):
            order = np.lexsort((*values.T, at_least, doses, panel.years, panel.person))
            values, doses, at_least = values[order], doses[order], at_least[order]
        observed = ~np.isnan(values)
        measured = observed.any(axis=1)
        origin = np.minimum.reduceat(np.where(measured, panel.years, np.inf), panel.starts[:-1])
        steps = to_steps(np.maximum(panel.years - origin[panel.person], 0), self.step_years)
        counts, candidates = self.doses.candidates(np.where(measured, doses, 0), at_least)
        evidence, unusual = self._evidence(values)
        unusual |= unusual_firsts(self.first_ranges, panel, self.features, values).mean(axis=1) >= ODD_SHARE
        data = Sequences(evidence, panel.starts, steps, offsets(counts), candidates)
        return Reading(panel, data, origin, observed, doses, at_least, unusual, panel.copies(values))

    def read_blocks(self, panel: Panel) -> Iterator[tuple[slice, Reading]]:
        """The panel a few thousand rows at a time, whole people only."""
        for people in blocks(panel.starts, BLOCK_VISITS) if len(panel) else []:
            rows = slice(panel.starts[people[0]], panel.starts[people[-1] + 1])
            yield rows, self.read(panel.take(np.arange(rows.start, rows.stop)))

    def _evidence(self, values: Floats) -> tuple[Evidence, Bools]:
        if self.contrast:
            evidence, unusual = self.contrast.evidence(values)
            return evidence if self.axes is None else evidence.turned(self.axes), unusual
        standardised = (values - self.readout.centre) / np.diag(self.readout.loadings)
        return Evidence.of_cells(standardised), np.zeros(len(values), dtype=bool)


def dose_columns(dose: str | None) -> list[str]:
    """The dose, and the part of it that is known where the whole is not."""
    return [dose, f"{dose}_known"] if dose else []


def dose_values(panel: Panel, dose: str | None) -> Floats:
    """(2, visits): the `dose_columns`, which are 0 for a model without a dose."""
    return panel.matrix(dose_columns(dose)).T if dose else np.zeros((2, len(panel)))
