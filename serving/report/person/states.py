"""The person's state, and the states that are likely to follow."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from nigra.models.hmm.analysis import state_means
from nigra.models.hmm.domains import domain_scores
from nigra.serving.report.drawing import small_panels, state_colours
from nigra.serving.report.parts import Plot, Table
from nigra.serving.report.person.person import AHEAD, SINCE, Person, Reading, Section, cautions, in_years

_CHANCES = r"^state_\d+_probability$"
_TYPICAL = ("MDS-UPDRS III", "UPDRS III", "Tremor", "Gait and balance", "MDS-UPDRS II")
_LEAST = 0.05  # a chance that is worth naming
_LEAD = (
    "States are numbered in the order in which they can follow each other. One can be skipped, but not left backward."
)


def section(person: Person) -> Section:
    reading = person.read_by("hmm")
    model, state = reading.bundle.model, reading.latest["state"]
    steps = np.arange(4 * max(AHEAD) + 1) / 4
    ahead = pl.DataFrame(model.forecast_states(reading.visits, reading.at(steps)))
    ahead = ahead.filter(pl.col("reason").is_null()).clear() if person.has_died or ahead["reason"].count() else ahead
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
    width = max(0.7 * np.diff(years).min(initial=0.3), np.ptp(years) / 150)

    def paint(panel: Axes, _: str) -> None:
        tops = chances.cumsum(axis=1)
        for number, colour in enumerate(colours):
            limits = (np.repeat(edge, 3) for edge in (tops[:, number] - chances[:, number], tops[:, number]))
            sides = (years[:, None] + [-width / 2, width / 2, np.nan]).ravel()
            panel.fill_between(
                sides,
                *limits,
                color=colour,
                linewidth=0,
                label=f"State {number + 1}" if not number else str(number + 1),
            )
        if ahead.height:
            times = ahead["years"].to_numpy().clip(years[-1] + 0.7 * width)
            panel.stackplot(times, ahead.select(_CHANCES).to_numpy().T, colors=colours, alpha=0.65, linewidth=0)
        panel.set_ylim(0, 1)
        panel.yaxis.set_major_formatter(PercentFormatter(1))

    caption = "The chance of each state as it was known at each visit" + " (bars), then as forecast" * bool(
        ahead.height
    )
    return small_panels(f"{caption}.", {"state": "Chance"}, paint, SINCE)


def _table(reading: Reading, chances: dict[str, np.ndarray]) -> Table:
    means = state_means(reading.bundle.model)
    domains = domain_scores(means)
    typical = domains.select(pl.col(name).round(1) for name in _TYPICAL if name in domains.columns)
    table = means.select("state", *(pl.Series(name, map(_percent, each)) for name, each in chances.items()), *typical)
    note = "The scores are those that the model expects in each state without treatment." if typical.width else ""
    return Table("The chance of each state", table, note=note)
