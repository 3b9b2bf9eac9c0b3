"""The person's state, and the states that are likely to follow."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from nigra.models.frames import Floats
from nigra.models.hmm.analysis import state_means
from nigra.models.hmm.domains import domain_scores
from nigra.serving.report.drawing import small_panels, state_colours
from nigra.serving.report.parts import Plot, Table
from nigra.serving.report.person.person import AHEAD, SINCE, Person, Reading, Section, cautions, in_years

_CHANCES = r"^state_\d+_probability$"
_TYPICAL = ("MDS-UPDRS III", "UPDRS III", "Tremor", "Gait and balance", "MDS-UPDRS II")
_WIDEST = 0.3  # years, of a bar
_LEAST = 0.05  # a chance that is worth naming
_LEAD = (
    "States are numbered in the order in which they can follow each other. One can be skipped, but not left backward."
)


def section(person: Person) -> Section:
    reading = person.read_by("hmm")
    model, state = reading.bundle.model, reading.latest["state"]
    steps = np.arange(4 * max(AHEAD) + 1) / 4
    ahead = pl.DataFrame(model.forecast_states(reading.visits, reading.at(steps)))
    ahead = ahead.clear() if person.has_died or ahead["reason"].count() else ahead
    chances = {"last visit": np.array(reading.scores.select(_CHANCES).row(-1))}
    chances |= {in_years(years): np.array(ahead.select(_CHANCES).row(4 * years)) for years in AHEAD if ahead.height}
    headline = (
        f"State at the last visit: {state} of {model.num_states_} ({_percent(chances['last visit'][state - 1])})."
    )
    if (later := chances.get(in_years(AHEAD[1]))) is not None:
        likely = [
            f"{number + 1} ({_percent(later[number])})" for number in np.argsort(-later)[:3] if later[number] >= _LEAST
        ]
        headline += f" Most likely {in_years(AHEAD[1])}: {', '.join(likely)}."
    notes = [*reading.notes, *cautions(reading.scores["flags"][-1:])]
    return Section(headline, _LEAD, notes, [_plot(reading, ahead), _table(reading, chances)])


def _percent(chance: float) -> str:
    """No model is sure enough for 0% or 100%."""
    return "< 1%" if chance < 0.005 else "> 99%" if chance > 0.995 else f"{chance:.0%}"


def _plot(reading: Reading, ahead: pl.DataFrame) -> Plot:
    scores = reading.scores.unique("years", keep="last", maintain_order=True)
    years, chances = scores["years"].to_numpy(), scores.select(_CHANCES).to_numpy()
    colours = state_colours(chances.shape[1])
    gaps = np.diff(years, prepend=years[0] - _WIDEST, append=years[-1] + _WIDEST).clip(max=_WIDEST)
    sides = np.column_stack([years - 0.45 * gaps[:-1], years + 0.45 * gaps[1:], np.full(len(years), np.nan)]).ravel()

    def paint(panel: Axes, _: str) -> None:
        labels = ["State 1", *map(str, range(2, len(colours) + 1))]
        panel.stackplot(sides, chances.repeat(3, axis=0).T, colors=colours, labels=labels, linewidth=0)
        if ahead.height:
            later = ahead[1:]
            panel.stackplot(later["years"], later.select(_CHANCES).to_numpy().T, colors=colours, alpha=0.7, linewidth=0)
        panel.set_ylim(0, 1)
        panel.yaxis.set_major_formatter(PercentFormatter(1))

    then = ", then as forecast" if ahead.height else ""
    caption = f"The chance of each state as it was known at each visit (bars){then}."
    return small_panels(caption, {"state": "Chance"}, paint, SINCE)


def _table(reading: Reading, chances: dict[str, Floats]) -> Table:
    means = state_means(reading.bundle.model)
    domains = domain_scores(means)
    typical = domains.select(pl.col(name).round(1) for name in _TYPICAL if name in domains.columns)
    table = means.select("state", *(pl.Series(name, map(_percent, each)) for name, each in chances.items()), *typical)
    note = "The scores are those that the model expects in each state without treatment." if typical.width else ""
    return Table("The chance of each state", table, note=note)
