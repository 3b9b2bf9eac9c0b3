"""LTJMM-H in the report."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.serving.report.parts import COHORT_COLOURS, GREY, Plot, Table
from nigra.serving.report.scored import Scored

LEAD = (
    "Places each person on one long timeline of the disease. The time shift is how many years further along they are "
    "than the average person of their age and sex; latent time adds the years since baseline. Diagnosis is no input."
)


def _by_cohort(visits: pl.DataFrame) -> Iterator[tuple[str, str, pl.DataFrame]]:
    for (cohort,), members in visits.sort("cohort").group_by("cohort", maintain_order=True):
        yield cohort or "everyone", COHORT_COLOURS.get(cohort, GREY), members


def exhibits(scored: Scored) -> Iterator[Plot | Table]:
    visits, outcomes = scored.visits, scored.model.outcomes
    people = visits.unique("participant_id", keep="last")

    def shifts(axes: list[Axes]) -> None:
        bins = np.histogram_bin_edges(people["time_shift"], 40).tolist()
        for cohort, colour, members in _by_cohort(people):
            axes[0].hist(members["time_shift"], bins, color=colour, alpha=0.65, label=f"{cohort} ({members.height})")
        axes[0].set(xlabel="Time shift, years", ylabel="People")
        axes[0].legend()

    def courses(axes: list[Axes]) -> None:
        timed = visits.join(people.select("participant_id", shift="time_shift"), "participant_id")
        for panel, outcome in zip(axes, outcomes, strict=True):
            for _, colour, members in _by_cohort(timed.drop_nulls(outcome)):
                panel.scatter(
                    members["years"] + members["shift"], members[outcome], 3, colour, alpha=0.35, linewidths=0
                )
            panel.set(title=outcome, xlabel="Latent time, years")

    yield Plot.draw("Each person's time shift, from all of their visits.", shifts, height=2.8)
    yield Plot.draw("Every observation in its own units, on the shared timeline.", courses, len(outcomes), 4, 2.3)
    rates = pl.DataFrame(scored.model.summary()).filter(pl.col("parameter").str.starts_with("gamma["))
    yield Table("How fast each outcome worsens, per year of latent time, on the model's scale", rates)
