"""What the page shows for one person."""

import base64
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nigra.errors import InputError
from nigra.etl.output import as_csv
from nigra.models.irt.item_checks import likelihood_profile
from nigra.serving.bundle import Bundle
from nigra.serving.registry import Version
from nigra.serving.report.drawing import DIMENSIONS
from nigra.serving.report.parts import BLUE, Plot

MONTHS = np.arange(0, 121, 3)
_draw = partial(Plot.draw, width=4.4, height=2.9)  # small enough to read on a phone


@dataclass(frozen=True)
class Result:
    version: Version
    synthetic: bool
    severities: pl.DataFrame  # `dimension`, `years`, `estimate`, `lower`, `upper` and `percentile`, for each exam
    forecast: pl.DataFrame  # `months`, `estimate`, `lower` and `upper`; empty if there is none
    notes: list[str]
    plots: list[Plot]

    @property
    def latest(self) -> list[dict[str, object]]:
        return self.severities.unique("dimension", keep="last", maintain_order=True).to_dicts()

    @property
    def download(self) -> str:
        """Everything as one CSV file, in a data: URL."""
        parts = [
            self.severities.select(pl.exclude("dimension"), quantity=pl.col("dimension") + " severity"),
            self.forecast.rename({"months": "months_of_treatment"}).with_columns(quantity=pl.lit("LEDD, mg")),
        ]
        table = pl.concat(parts, how="diagonal").select(
            "quantity", "years", "months_of_treatment", "estimate", "lower", "upper", "percentile"
        )
        table = table.with_columns(
            model=pl.lit(str(self.version)), synthetic=self.synthetic, notes=pl.lit(" ".join(self.notes) or None)
        )
        return f"data:text/csv;base64,{base64.b64encode(as_csv(table).encode()).decode()}"


def result(visits: pl.DataFrame, bundle: Bundle, version: Version) -> Result:
    model, notes = bundle.model, []
    exams = visits.drop_nulls("med_state")
    if exams.is_empty():
        raise InputError("No exam is untreated or OFF, and the model reads no other; check the column med_state.")
    if left_out := visits.get_column("exam_left_out", default=pl.Series([])).count():
        notes.append(f"Exams that are neither untreated nor OFF are left out: {left_out}.")
    if unrated := sum(exams[item][-1] is None for item in bundle.card.selection.concepts):
        notes.append(f"The latest exam lacks {unrated} of the model's items, which widens the intervals.")
    start = _start(visits, notes)
    visits = visits.with_columns(treatment_start_years=pl.lit(start, pl.Float64))
    scores = pl.DataFrame(model.predict(visits)).filter(visits["med_state"].is_not_null())
    for reason in scores["reason"].drop_nulls():
        raise InputError(f"There is no result, as {reason}.")
    severities = pl.concat(
        scores.select(
            "years",
            dimension=pl.lit(title),
            estimate=f"{name}_severity",
            **{part: f"{name}_severity_{part}" for part in ("lower", "upper", "percentile")},
        )
        for name, (title, _) in DIMENSIONS.items()
    ).drop_nulls("estimate")

    at = pl.DataFrame({"years": (start or 0) + MONTHS / 12}).with_columns(
        participant_id=pl.lit(visits["participant_id"][0])
    )
    doses = pl.DataFrame(model.forecast(visits, at)).with_columns(months=MONTHS)
    notes += [f"There is no dose forecast, as {reason}." for reason in doses["reason"].drop_nulls().unique()]
    flags = {flag for text in pl.concat([scores["flags"], doses["flags"]]).drop_nulls() for flag in text.split("; ")}
    notes += [f"Caution: {flag}." for flag in sorted(flags)]
    forecast = doses.drop_nulls("median").select("months", "lower", "upper", estimate="median")

    plots = [_profiles(bundle, exams[-1])]
    plots += [_course(severities)] if exams.height > 1 else []
    plots += [_doses(forecast, visits, start or 0)] if forecast.height else []
    return Result(version, bundle.card.synthetic, severities, forecast, notes, plots)


def _start(visits: pl.DataFrame, notes: list[str]) -> float | None:
    """When treatment began or, for someone who is not treated yet, the time of their last exam."""
    stated: float | None = visits["treatment_start_years"][0]
    if stated is not None or (visits["ledd"] > 0).any() or (visits["med_state"] == "off").any():
        return stated
    notes.append("The forecast supposes no treatment so far, and that it starts at the latest exam.")
    return float(visits.drop_nulls("med_state")["years"][-1])


def _profiles(bundle: Bundle, exam: pl.DataFrame) -> Plot:
    def paint(axes: list[Axes]) -> None:
        for name, (title, colour) in DIMENSIONS.items():
            dimension = bundle.model.dimensions_[name]
            if any(exam[item][0] is not None for item in dimension.items):
                profile = pl.DataFrame(
                    likelihood_profile(dimension, exam.select(dimension.items), np.linspace(-4, 4, 161))
                )
                axes[0].fill_between(
                    profile["severity"], profile["density"], color=colour, alpha=0.45, linewidth=0, label=title
                )
        axes[0].set(xlabel="Severity (0 is the average new patient)", yticks=[], ylim=0, xlim=(-4, 4))
        axes[0].spines["left"].set_visible(False)
        axes[0].legend()

    return _draw("How likely each severity is, given the latest exam.", paint)


def _course(severities: pl.DataFrame) -> Plot:
    def paint(axes: list[Axes]) -> None:
        for title, colour in DIMENSIONS.values():
            course = severities.filter(dimension=title)
            axes[0].plot(course["years"], course["estimate"], "o-", color=colour, label=title)
            axes[0].fill_between(
                course["years"], course["lower"], course["upper"], color=colour, alpha=0.15, linewidth=0
            )
        axes[0].set(xlabel="Years", ylabel="Severity")
        axes[0].legend()

    return _draw("Severity at each exam, with its 95% interval.", paint)


def _doses(forecast: pl.DataFrame, visits: pl.DataFrame, start: float) -> Plot:
    given = visits.filter(pl.col("ledd") > 0)

    def paint(axes: list[Axes]) -> None:
        years = forecast["months"] / 12
        axes[0].fill_between(years, forecast["lower"], forecast["upper"], color=BLUE, alpha=0.15, linewidth=0)
        axes[0].plot(years, forecast["estimate"], color=BLUE, label="Forecast")
        if given.height:
            axes[0].plot(given["years"] - start, given["ledd"], "o", color="black", markersize=4, label="Given")
            axes[0].legend()
        axes[0].set(xlabel="Years of treatment", ylabel="LEDD, mg", ylim=0)

    basis = " Each point of it rests on the doses given up to then." if given.height else ""
    return _draw(f"The dose that such patients tend to be given, with its 95% interval.{basis}", paint)
