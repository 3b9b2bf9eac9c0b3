"""The progressive HMM in the report."""

from collections.abc import Iterator

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.serving.report.parts import Plot, Table
from nigra.serving.report.scored import Scored

LEAD = (
    "Finds disease states that can be skipped but never left backward, allowing for what medication does to the "
    "scores. Each visit's state here rests on that visit and the person's earlier ones."
)
_FEWEST_VISITS = 20  # in a year, for its shares to be drawn


def exhibits(scored: Scored) -> Iterator[Plot | Table]:
    visits, states = scored.visits, np.arange(1, scored.model.num_states_ + 1)
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 1, len(states)))
    by_year = visits.group_by(year=pl.col("years").round()).agg(pl.col("^state_.*_probability$").mean(), pl.len())
    by_year = by_year.filter(pl.col("len") >= min(_FEWEST_VISITS, by_year["len"].max())).sort("year")  # type: ignore[type-var]

    def paint(axes: list[Axes]) -> None:
        shares, steps = axes
        below = np.zeros(by_year.height)
        for state, colour in zip(states, colours, strict=True):
            share = 100 * by_year[f"state_{state}_probability"].to_numpy()
            shares.bar(by_year["year"], share, bottom=below, color=colour, label=str(state))
            below += share
        shares.set(title="States by year", xlabel="Years since baseline", ylabel="Visits, %", ylim=(0, 100))
        shares.legend(title="State", loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)

        chances = 100 * scored.model.parameters_.transition
        moves = np.triu(chances, 1)
        steps.imshow(moves, cmap="Blues", vmax=1.6 * max(moves.max(), 1), aspect="auto")
        for start, end in np.argwhere(chances >= 0.5):
            steps.text(end, start, f"{chances[start, end]:.0f}", ha="center", va="center")
        steps.set(
            title=f"Chance of each move in {12 * scored.model.step_years:g} months, %", xlabel="To", ylabel="From"
        )
        steps.set(xticks=states - 1, xticklabels=states, yticks=states - 1, yticklabels=states)

    yield Plot.draw("How the cohort moves through the states.", paint, 2)
    parts = {f"MDS-UPDRS {numeral}": f"mds_updrs_{part}_" for part, numeral in enumerate(["I", "II", "III"], 1)}
    sums = {
        title: pl.sum_horizontal(items, ignore_nulls=False)
        for title, prefix in parts.items()
        if (items := [name for name in visits.columns if name.startswith(prefix)])
    }
    others = [name for name in scored.model.features if not name.startswith("mds_updrs_")]
    shown = [name for name in ("moca", "gds", "scopa_aut", "schwab_england") if name in others] or others[:6]
    means = {
        title: value.mean().round(1)
        for title, value in (sums | {name: pl.col(name) for name in [*shown, "ledd"]}).items()
    }
    yield Table(
        "The mean of the visits in each state", visits.group_by("state").agg(visits=pl.len(), **means).sort("state")
    )
