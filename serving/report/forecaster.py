"""The Forecaster in the report: what it expects of the coming year, why values move, and a few people's forecasts."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.models.forecaster.description import expected_changes, followed, slope_correlations, variance_shares
from nigra.models.forecaster.model import Forecaster
from nigra.serving.report.drawing import correlation_plot, per_outcome, some_people
from nigra.serving.report.parts import BLUE, GREEN, GREY, ORANGE, Plot, Table, with_interval
from nigra.serving.report.scored import Scored

LEAD = (
    "Forecasts what each person's later visits will measure. Each outcome is the population's course, plus the "
    "person's own level and slope, plus swings that fade, plus noise. That forecast is then corrected, and its "
    "interval sized, by its errors on people whom it had not seen. It is a forecast of a visit that takes place: "
    "people who drop out tend to be doing worse. Estimates are in normal scores, turned so that higher is worse."
)
EXAMPLES = 2
_SOURCES = {"level and slope": BLUE, "swings": ORANGE, "noise": GREY}


def exhibits(scored: Scored) -> Iterator[Plot | Table]:
    model, visits = scored.model, scored.visits
    assert isinstance(model, Forecaster)
    if (changes := expected_changes(model, visits, "cohort")).height:
        yield Table(
            f"From each person's latest value to their forecast for {12 * model.years_ahead:g} months later, in the "
            "outcome's own units, with the 95% interval of one person's change: medians over people",
            changes.select("outcome", "cohort", "people", "latest", with_interval(changes, "change")),
        )
    yield from _examples(model, visits)
    if (shares := variance_shares(model)).height:
        yield _shares(shares)
    if len(outcomes := followed(model)) > 1:
        caption = "The correlation of people's own slopes. It is shrunk toward 0 where few people are followed."
        yield correlation_plot(caption, slope_correlations(model), outcomes)


def _examples(model: Forecaster, visits: pl.DataFrame) -> Iterator[Plot]:
    """Held-out people with long histories, patients if there are any, forecast from the first third of them."""
    visits = visits.filter("held_out")
    visits = visits.filter(cohort="patient") if (visits["cohort"] == "patient").any() else visits
    times = pl.col("years").n_unique().over("participant_id")
    long = visits.filter(times >= times.quantile(0.5).clip(2))
    for _, person in sorted(some_people(long, EXAMPLES).partition_by("participant_id", as_dict=True).items()):
        yield _fans(model, person)


def _fans(model: Forecaster, person: pl.DataFrame) -> Plot:
    times = person["years"].unique().sort()
    origin = times[(len(times) - 1) // 3]
    shown, later = person.filter(pl.col("years") <= origin), person.filter(pl.col("years") > origin)
    at = pl.DataFrame({"participant_id": person["participant_id"][0], "years": np.linspace(origin, times[-1], 40)})
    forecasts = pl.DataFrame(model.forecast(shown, at, (0.25, 0.75)))

    def paint(panel: Axes, outcome: str) -> None:
        fan = forecasts.filter(outcome=outcome)
        for low, high in (("lower", "upper"), ("quantile_0.25", "quantile_0.75")):
            panel.fill_between(fan["years"], fan[low], fan[high], color=BLUE, alpha=0.17, linewidth=0)
        panel.plot(fan["years"], fan["median"], color=BLUE)
        for rows, colour in ((shown, "black"), (later, GREEN)):
            panel.plot(rows["years"], rows[outcome], "o", color=colour, markersize=3)

    return per_outcome(
        "A held-out person taken at random, with the median and the 50% and 95% intervals.",
        model.outcomes,
        paint,
        ("Years from baseline", "Value, in its own units"),
        {"shown to the model": "black", "forecast": BLUE, "measured later": GREEN},
    )


def _shares(shares: pl.DataFrame) -> Plot:
    def paint(axes: list[Axes]) -> None:
        left = np.zeros(shares.height)
        for source, colour in _SOURCES.items():
            axes[0].barh(shares["outcome"], shares[source], left=left, color=colour, label=source)
            left += shares[source].to_numpy()
        axes[0].set(xlim=(0, 1), xlabel="Share of the variance")
        axes[0].invert_yaxis()
        axes[0].figure.legend(loc="outside upper right", ncols=len(_SOURCES))

    caption = (
        "Why people with the same covariates differ, at a typical follow-up visit. Levels and slopes last, swings "
        "fade, and noise cannot be forecast. Noise that outcomes share counts as a brief swing. "
        "Outcomes that are seldom measured twice are left out."
    )
    return Plot.draw(caption, paint, height=1.1 + 0.24 * shares.height)
