"""The two severities before and during treatment."""

from collections.abc import Iterator

import polars as pl
from matplotlib.axes import Axes

from nigra.models.irt.progression import PERIODS, severities_by_period
from nigra.serving.report.drawing import DIMENSIONS
from nigra.serving.report.irt_led.examined import Examined
from nigra.serving.report.parts import GREY, Plot, Table, p_value

FEWEST_PEOPLE = 5  # behind a mean that is drawn


def exhibits(examined: Examined) -> Iterator[Plot | Table]:
    exams, periods = examined.exams, pl.DataFrame(severities_by_period(examined.model, examined.visits))
    changes = periods.filter(pl.col("people") >= FEWEST_PEOPLE).drop_nulls("change")
    if not exams.height:
        return

    def paint(axes: list[Axes]) -> None:
        axes[0].scatter(exams["nontremor_severity"], exams["tremor_severity"], 10, GREY, alpha=0.5, linewidths=0)
        axes[0].set(title="At the last untreated exam", xlabel="Non-tremor severity", ylabel="Tremor severity")
        for panel in axes[1:]:
            for shift, (name, (title, colour)) in zip((-0.06, 0.06), DIMENSIONS.items(), strict=True):
                rows = changes.filter(dimension=name)
                places = rows["period"].to_physical() + shift
                panel.vlines(places, rows["lower"], rows["upper"], color=colour, linewidth=1)
                panel.plot([0, *places], [0, *rows["change"]], "o-", color=colour, markersize=4, label=title)
            panel.axhline(0, color=GREY, linewidth=0.6)
            panel.set_xticks(range(len(PERIODS.categories)), PERIODS.categories)
            panel.set(title="Change from that exam", xlabel="Years of treatment", ylabel="Severity, in untreated SDs")
            panel.legend(loc="upper left")

    caption = "The two severities."
    if changes.height:
        caption += (
            f" Right: their mean change within people, with 95% intervals, where {FEWEST_PEOPLE} or more were examined "
            "again. Who is examined differs between periods, and a scale of few items understates change."
        )
    yield Plot.draw(caption, paint, 2 if changes.height else 1, width=9 if changes.height else 5)
    if changes.height:
        titles = {name: title for name, (title, _) in DIMENSIONS.items()}
        table = periods.with_columns(pl.col("dimension").replace(titles), p_value=p_value("p_value"))
        table = table.with_columns(pl.col(pl.Float64).round(2)).rename({"period": "years of treatment"})
        yield Table("Severities by time, and paired t tests of their change", table, folded=True)
