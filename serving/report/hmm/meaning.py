"""What the states are in clinical terms, and the outcomes that are seen in them."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.etl.outcomes import OUTCOMES
from nigra.models.hmm import analysis
from nigra.serving.report.hmm.staged import Staged, with_domains
from nigra.serving.report.parts import Plot, Table, p_value

_OUTCOME_TITLES = {"hoehn_yahr_above_3": "Hoehn and Yahr above 3", "mci": "Mild cognitive impairment"}
_TURNED = {"Dependence": "Schwab and England", "Cognitive impairment": "the MoCA"}
_DARKEST = 2.0  # SDs


def profiles(staged: Staged) -> Iterator[Plot | Table]:
    visits, measures = staged.visits, staged.measures
    if not measures:
        return
    observed = analysis.by_state(visits, measures).pivot("measure", index="state", values="mean")
    observed = pl.DataFrame({"state": staged.states}).join(observed, "state", how="left", maintain_order="left")
    panels = {"Observed": observed}
    expected = with_domains(analysis.state_means(staged.model))
    if staged.model.doses_.any_treated:
        lacking = [pl.lit(None, pl.Float64).alias(name) for name in measures if name not in expected.columns]
        panels["The model's, without treatment"] = expected.with_columns(lacking)
    centre, scale = (part.to_numpy().T for part in (visits[measures].mean(), visits[measures].std()))

    def paint(axes: list[Axes]) -> None:
        for panel, (title, table) in zip(axes, panels.items(), strict=True):
            means = table[measures].to_numpy().T
            shades = (means - centre) / np.where(scale > 0, scale, np.inf)
            panel.imshow(shades, cmap="RdBu_r", vmin=-_DARKEST, vmax=_DARKEST, aspect="auto")
            for row, column in np.argwhere(np.isfinite(means)):
                digits = int(np.clip(1 - np.floor(np.log10(np.nanmax(np.abs(means[row])) + 1e-9)), 0, 4))
                colour = "white" if abs(shades[row, column]) > 0.6 * _DARKEST else "black"
                text = f"{means[row, column]:z.{digits}f}"
                panel.text(column, row, text, ha="center", va="center", color=colour, size=8)
            panel.set(title=title, xlabel="State", xticks=range(len(staged.states)), xticklabels=staged.states)
            panel.set_yticks(range(len(measures)), measures if panel is axes[0] else [""] * len(measures))

    words = analysis.describe_states(visits, measures).rename({"changed": "changed most since the state before"})
    yield Table("Each state in words: scores at least half an SD from the mean of all visits", words)
    caption = "Mean scores in each state: red is above the mean of all visits and blue below, darkest at 2 SDs."
    caption += "".join(f" {name} is the points lost on {scale}." for name, scale in _TURNED.items() if name in measures)
    yield Plot.draw(caption, paint, len(panels), height=1 + 0.26 * len(measures))
    yield Table("Do the scores differ between states? Kruskal-Wallis tests", tests(visits, measures), folded=True)


def outcomes(staged: Staged) -> Iterator[Table]:
    titles = {name: _OUTCOME_TITLES.get(name, name.replace("_", " ").capitalize()) for name in OUTCOMES}
    events = staged.scored.outcomes.rename(titles)
    visits = staged.visits.select("visit_id", "participant_id", "years", "state").join(events, "visit_id")
    assessed = [title for title in titles.values() if visits[title].count()]
    if not any(visits[title].any() for title in assessed):
        return
    counted = pl.format("{}\N{NO-BREAK SPACE}({}%)", pl.col("total").cast(pl.Int64), (100 * pl.col("mean")).round(1))
    cell = pl.when(pl.col("total") > 0).then(counted).otherwise(pl.lit("0"))
    cells = analysis.by_state(visits, assessed).select(
        outcome="measure", state=pl.format("State {}", "state"), cell=cell
    )
    table = cells.pivot("state", on_columns=[f"State {state}" for state in staged.states], index="outcome")
    yield Table("Clinical outcomes: the visits with each, and their share of those assessed", table)
    yield Table("Do the outcomes differ between states? Chi-squared tests", tests(visits, assessed))


def tests(visits: pl.DataFrame, measures: list[str]) -> pl.DataFrame:
    return analysis.compare_states(visits, measures).select(
        "measure",
        "people",
        "visits",
        pl.col("statistic").round(1),
        p_value("p_visits").alias("p, as if visits were independent"),
        p_value("p_people").alias("p, each person's last visit"),
    )
