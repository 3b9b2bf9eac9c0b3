"""What the fit found: the paper's Table 4, and Figures 3 and 4."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from scipy.stats import gaussian_kde

from nigra.models.ltjmm import trajectories
from nigra.models.ltjmm.model import LTJMM
from nigra.serving.report.drawing import by_cohort, correlation_plot
from nigra.serving.report.parts import Plot, Table, decimals_for

FEWEST_FOR_DENSITY = 5


def exhibits(model: LTJMM, visits: pl.DataFrame) -> Iterator[Plot | Table]:
    yield from _tables(model)
    yield _shifts(visits.sort("years").unique("participant_id", keep="last"))
    groups = pl.DataFrame(trajectories.shifts_by_group(model, visits, "cohort"))
    yield Table("Time shifts by diagnostic group, in years", groups.with_columns(pl.col(pl.Float64).round(1)))
    if (pairs := pl.DataFrame(trajectories.slope_correlations(model))).height:
        sloped = [name for name in model.outcomes if name in {*pairs["first"], *pairs["second"]}]
        yield correlation_plot("Correlations between the random slopes of the repeated outcomes.", pairs, sloped)


def _tables(model: LTJMM) -> Iterator[Table]:
    """Each estimate stands above its interval."""
    summary = pl.DataFrame(model.summary()).select("parameter", "estimate", "lower", "upper")
    cells = {name: _rounded(*figures) for name, *figures in summary.rows()}
    table = pl.concat(
        pl.DataFrame(
            {"outcome": [name, ""], "gamma, per year": cells[f"gamma[{name}]"]}
            | {term: cells[f"beta[{name},{term}]"] for term in ("intercept", *model.covariates)}
            | {"sigma, noise SD": cells[f"sigma[{name}]"]}
        )
        for name in model.outcomes
    )
    yield Table("Posterior means with 95% intervals, on the model's scale, where higher is worse", table)
    tau = {term: cells[f"tau[{term}]"] for term in ("intercept", *model.variance_covariates)}
    yield Table("Tau: the log variance of the time shift", pl.DataFrame(tau))


def _rounded(estimate: float, lower: float, upper: float) -> list[str]:
    """The estimate and its interval, rounded so that the interval's width keeps two digits."""
    style = f"z.{decimals_for(lower, upper)}f"
    return [f"{estimate:{style}}", f"({lower:{style}}, {upper:{style}})"]


def _shifts(people: pl.DataFrame) -> Plot:
    def paint(axes: list[Axes]) -> None:
        everyone = people["time_shift"].to_numpy()
        grid = np.linspace(everyone.min() - everyone.std() / 2, everyone.max() + everyone.std() / 2, 300)
        for label, colour, members in by_cohort(people):
            shifts = members["time_shift"].to_numpy()
            style: dict[str, Any] = {"color": colour, "label": f"{label} ({len(shifts)})"}
            if len(np.unique(shifts)) >= FEWEST_FOR_DENSITY:
                axes[0].fill_between(grid, gaussian_kde(shifts)(grid), alpha=0.55, **style)
            else:
                axes[0].plot(shifts, np.zeros(len(shifts)), "|", clip_on=False, **style)
        axes[0].set(xlabel="Time shift, years", ylabel="Density", ylim=(0, None))
        axes[0].legend()

    return Plot.draw("People's time shifts, each from all of their visits, by diagnostic group.", paint, height=2.8)
