"""The dose model: its estimates, its search, and the paper's Figure 2."""

from collections.abc import Iterator

import polars as pl
from matplotlib.axes import Axes

from nigra.models.irt import dose_checks
from nigra.models.irt.estimates import summary_table
from nigra.models.irt.model import IRTLED
from nigra.serving.report.drawing import profiles, some_people
from nigra.serving.report.irt_led.examined import Examined
from nigra.serving.report.parts import BLUE, GREY, RED, Plot, Table, p_value

GROUPS = {False: ("trained on", GREY), True: ("held out", RED)}
COVARIATES = {1: "no covariates", 2: "age", 3: "age and severities"}
MOST_LINES, MOST_PEOPLE = 150, 2000


def estimates(examined: Examined) -> Iterator[Table]:
    if dose := examined.model.dose_:
        table = summary_table(dose.estimates).select(
            "parameter", "estimate", "lower", "upper", pl.col("rse_percent").round(1).alias("relative SE, %")
        )
        yield Table("The dose model, in mg a day, months of treatment and years of age, with 95% intervals", table)
    if (steps := pl.DataFrame(examined.model.search_steps())).height:
        table = steps.with_columns(_objective(), change=pl.col("objective").diff().round(1), p_value=p_value("p_value"))
        yield Table("The covariate search, step by step", table.select(pl.exclude("p_value"), "p_value"))


def forecasts(examined: Examined) -> Iterator[Plot | Table]:
    doses, sample = _predictions(examined.model, examined), some_people(examined.visits, MOST_PEOPLE)
    check = pl.DataFrame(dose_checks.visual_predictive_check(examined.model, sample))

    def paint(axes: list[Axes]) -> None:
        profiles(axes[0], some_people(doses, MOST_LINES), "months", "ledd", 0.35)
        for number, rows in enumerate(check.partition_by("percentile")):
            months, style = rows["months"], "-" if rows["percentile"][0] == 50 else "--"
            labels = ("model", "observed") if number == 1 else (None, None)
            axes[1].fill_between(months, rows["lower"], rows["upper"], color=BLUE, alpha=0.2)
            axes[1].plot(months, rows["median"], style, color=BLUE, linewidth=1, label=labels[0])
            axes[1].plot(months, rows["observed"], style, marker=".", color=RED, linewidth=1, label=labels[1])
        for panel, title in zip(axes, ("Prescribed doses", "Visual predictive check"), strict=True):
            panel.set(title=title, xlabel="Months of treatment", ylabel="LEDD, mg", ylim=(0, None))
        axes[1].legend(loc="upper left")

    caption = (
        f"Left: the doses of up to {MOST_LINES} people. Right: the 2.5th, 50th and 97.5th percentiles of "
        f"{check.filter(percentile=50)['doses'].sum():,} doses in bins of time, with the range of each in 95% of "
        "simulations of the same people. Red outside its band is misfit."
    )
    yield Plot.draw(caption, paint, 2)
    table = _accuracy(doses).select(
        "group",
        "people",
        "doses",
        pl.col("r_squared").round(2).alias("R²"),
        pl.col("mean_absolute_error").round().alias("mean absolute error, mg"),
        (100 * pl.col("coverage")).round().alias("inside the 95% interval, %"),
    )
    yield Table("Forecasts from the untreated exam alone", table)


def comparison(examined: Examined) -> Iterator[Plot | Table]:
    if not examined.model.dose_:
        return
    models = dose_checks.paper_models(examined.model, examined.visits.filter(~pl.col("held_out")))
    tests = dose_checks.likelihood_ratios(models)
    predictions = {number: _predictions(model, examined) for number, model in models.items()}

    def paint(axes: list[Axes]) -> None:
        for panel, (number, doses) in zip(axes, predictions.items(), strict=True):
            panel.sharex(axes[0])
            panel.sharey(axes[0])
            shown = some_people(doses, MOST_PEOPLE)
            for held_out, group, r_squared in _accuracy(doses).select("held_out", "group", "r_squared").rows():
                rows, label = shown.filter(held_out=held_out), group + (f", R² {r_squared:.2f}" if r_squared else "")
                panel.scatter(rows["typical"], rows["ledd"], 4, GROUPS[held_out][1], alpha=0.4, lw=0, label=label)
            panel.axline((doses["typical"][0],) * 2, slope=1, color="black", linewidth=0.8)
            panel.set(title=f"Model {number}: {COVARIATES[number]}", xlabel="Predicted LEDD, mg")
            panel.legend(loc="upper left", markerscale=3, handletextpad=0, borderaxespad=0)
        axes[0].set(ylabel="Prescribed LEDD, mg", ylim=(0, 1.2 * axes[0].get_ylim()[1]))

    caption = "Prescribed against predicted doses, with no personal factors, and the line of identity."
    yield Plot.draw(caption, paint, len(models), columns=3, height=3)
    table = tests.select(
        pl.col("model").replace_strict({number: f"{number}: {text}" for number, text in COVARIATES.items()}),
        _objective(),
        p_value("p_value").alias("p, against the model above"),
        pl.col("converged").replace_strict({True: "yes", False: "no"}),
    )
    yield Table("The paper's three models, fitted afresh. The objective is minus twice the log-likelihood", table)


def _predictions(model: IRTLED, examined: Examined) -> pl.DataFrame:
    people = examined.visits.select("participant_id", "cohort", "held_out").unique("participant_id")
    doses = pl.DataFrame(dose_checks.dose_predictions(model, examined.visits))
    return doses.join(people, "participant_id", maintain_order="left")


def _accuracy(doses: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(
        pl.DataFrame(dose_checks.dose_accuracy(rows)).with_columns(held_out=held_out, group=pl.lit(group))
        for held_out, (group, _) in GROUPS.items()
        if (rows := doses.filter(held_out=held_out)).height
    )


def _objective() -> pl.Expr:
    """As text, since a table rounds large numbers to whole ones and differences of a few units matter here."""
    return pl.col("objective").map_elements("{:,.1f}".format, pl.String)
