"""The cohort before any model: the paper's Tables 2 and 3, and Figures 1 and 2."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.etl.load import mappings
from nigra.models.ltjmm import description
from nigra.serving.recipes.ltjmm import PRESETS
from nigra.serving.report.drawing import (
    by_cohort,
    cohort_key,
    correlation_plot,
    per_outcome,
    profiles,
    some_people,
)
from nigra.serving.report.parts import Plot, Table, p_value
from nigra.serving.report.scored import Scored

PROFILES = 50


def exhibits(scored: Scored) -> Iterator[Plot | Table]:
    """Of the model's outcomes, then whichever others of the paper's 17 the source has."""
    model, card = scored.model, scored.bundle.card
    wanted = tuple(dict.fromkeys([*model.outcomes, *PRESETS["paper17"]]))
    visits = scored.select(card.selection.model_copy(update={"concepts": wanted}))
    outcomes = [name for name in wanted if visits[name].drop_nulls().n_unique() > 1]
    if not outcomes:
        return
    dictionary = mappings(scored.snapshot)[card.source or ""].dictionary
    falling = [
        *model.lower_is_worse,
        *(name for name in wanted[len(model.outcomes) :] if dictionary[name].worse == "lower"),
    ]

    baseline = pl.DataFrame(description.baseline_table(visits, ["baseline_age", "female", *outcomes], "cohort"))
    once = pl.when(pl.col("variable").is_first_distinct()).then(p_value("p_value"))
    baseline = baseline.with_columns(once.alias("ANOVA p")).drop("p_value").rename({"se": "SE"})
    yield Table("The measures at baseline, by diagnostic group", baseline, folded=True)
    percentiles = pl.DataFrame(description.percentile_table(visits, outcomes, "cohort"))
    yield Table(
        "Percentiles of each measure over all visits, with the groups weighted equally", percentiles, folded=True
    )

    ranks = pl.DataFrame(description.percentile_ranks(visits, outcomes, falling, "cohort"))
    yield _box_plots(ranks.with_columns(visits["cohort"]), outcomes)
    if len(outcomes) > 1:
        caption = "Spearman's correlation between the severities, over the visits that have both."
        yield correlation_plot(caption, pl.DataFrame(description.rank_correlations(ranks, outcomes)), outcomes)

    few = some_people(scored.visits, PROFILES)
    yield per_outcome(
        f"The model's outcomes in {few['participant_id'].n_unique()} people taken at random.",
        model.outcomes,
        lambda panel, outcome: profiles(panel, few, "years", outcome, 0.7),
        ("Years from baseline", "Value, in its own units"),
        cohort_key(few),
    )


def _box_plots(ranks: pl.DataFrame, outcomes: list[str]) -> Plot:
    def paint(axes: list[Axes]) -> None:
        groups = list(by_cohort(ranks))
        width = 0.75 / len(groups)
        for number, (label, colour, members) in enumerate(groups):
            axes[0].boxplot(
                [members[name].drop_nulls().to_numpy() for name in outcomes],
                positions=np.arange(len(outcomes)) + (number - (len(groups) - 1) / 2) * width,
                widths=0.8 * width,
                patch_artist=True,
                showcaps=False,
                manage_ticks=False,
                label=label,
                boxprops={"facecolor": colour, "linewidth": 0},
                medianprops={"color": "black"},
                whiskerprops={"color": colour},
                flierprops={"marker": ".", "markersize": 1.5, "markeredgecolor": colour},
            )
        axes[0].set_xticks(range(len(outcomes)), outcomes, rotation=35, ha="right", rotation_mode="anchor")
        axes[0].set(ylabel="Severity", xlim=(-0.6, len(outcomes) - 0.4))
        axes[0].figure.legend(loc="outside upper right", ncols=len(groups))

    return Plot.draw(
        "The severity of each measure over all visits. The model's outcomes come first.", paint, height=3.8
    )
