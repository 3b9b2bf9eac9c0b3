"""IRT-LED in the report."""

from collections.abc import Iterator

import polars as pl
from matplotlib.axes import Axes

from nigra.serving.report.parts import BLUE, GREY, RED, Plot, Table
from nigra.serving.report.scored import Scored

LEAD = (
    "Turns one untreated motor exam into a tremor and a non-tremor severity, and from those and age forecasts the dose "
    "that such a person tends to be given. It describes prescribing and recommends nothing."
)


def exhibits(scored: Scored) -> Iterator[Plot | Table]:
    visits = scored.visits
    untreated = visits.filter(med_state="untreated").unique("participant_id", keep="last")
    doses = visits.filter(pl.col("ledd") > 0, pl.col("years") >= pl.col("treatment_start_years"))
    # Forecasts from the exam alone, so that no dose helps to forecast itself.
    before = visits.filter(pl.col("years") <= pl.col("treatment_start_years"), med_state="untreated")
    forecast = pl.DataFrame(scored.model.forecast(before, doses.select("participant_id", "years")))
    doses = doses.hstack(forecast.select("median", "lower", "upper")).drop_nulls("median")

    def paint(axes: list[Axes]) -> None:
        axes[0].scatter(
            untreated["nontremor_severity"], untreated["tremor_severity"], 12, BLUE, alpha=0.6, linewidths=0
        )
        axes[0].set(title="At the last untreated exam", xlabel="Non-tremor severity", ylabel="Tremor severity")
        for panel in axes[1:]:
            for held_out, colour, label in ((False, GREY, "trained on"), (True, RED, "held out")):
                shown = doses.filter(held_out=held_out)
                panel.scatter(shown["median"], shown["ledd"], 6, colour, alpha=0.45, linewidths=0, label=label)
            panel.axline((doses["median"].min(),) * 2, slope=1, color="black", linewidth=0.8)  # type: ignore[arg-type]
            panel.set(title="Later doses", xlabel="Forecast LEDD, mg", ylabel="Prescribed LEDD, mg")
            panel.legend(markerscale=2)

    yield Plot.draw("Severities, and the doses that the exam alone forecasts.", paint, 2 if doses.height else 1)
    if doses.height:
        accuracy = doses.group_by(
            people=pl.when("held_out").then(pl.lit("held out")).otherwise(pl.lit("trained on"))
        ).agg(
            pl.len().alias("doses"),
            (pl.col("ledd") - pl.col("median")).abs().mean().round().alias("mean absolute error, mg"),
            (100 * pl.col("ledd").is_between("lower", "upper").mean()).round().alias("inside the 95% interval, %"),
        )
        yield Table("Forecasts from the untreated exam alone", accuracy.sort("people"))
