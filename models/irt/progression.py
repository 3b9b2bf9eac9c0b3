"""The severities from the untreated exam onwards: the paper's Figure 4."""

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from nigra.models.frames import Frame, like
from nigra.models.irt.history import SAME_TIME
from nigra.models.irt.model import IRTLED
from nigra.models.panel import KEYS

PERIODS = pl.Enum(["untreated", "0-1", "1-2", "2-3", "3-4", "4+"])  # years of treatment


def untreated_exams(model: IRTLED, visits: Frame) -> Frame:
    """The row of each person's last untreated exam, which is what the severities are trained on."""
    history = model.scorer(visits).history
    last = history.panel.starts[1:] - 1
    exam = history.untreated_exam(last, history.start(last))
    rows = history.panel.order[history.exams.rows[exam[exam >= 0]]]
    return visits[rows] if isinstance(visits, pl.DataFrame) else visits.iloc[rows]


def serial_severities(model: IRTLED, visits: Frame) -> Frame:
    """The `severity` in each `dimension` at a person's last untreated exam and at each exam on treatment.

    `treated_years` is the time since treatment began, and `period` its bin. People with no untreated exam are left out.
    """
    scorer = model.scorer(visits)
    history, panel, rows = scorer.history, scorer.history.panel, scorer.history.exams.rows
    last = panel.horizon(hindsight=True)[rows]
    start = history.start(last)
    untreated, treated_years = history.untreated_exam(last, start), panel.years[rows] - start
    is_first = untreated == np.arange(len(rows))
    kept = is_first | (untreated >= 0) & (treated_years > SAME_TIME)
    period = np.where(is_first, 0, np.ceil(np.nan_to_num(treated_years) - SAME_TIME).clip(1, 5)).astype(int)
    scores = pl.DataFrame(scorer.predict(hindsight=False))[panel.order[rows]]
    table = scores.select(
        *KEYS,
        *(pl.col(f"{name}_severity").alias(name) for name in model.dimensions_),
        treated_years=treated_years,
        period=PERIODS.categories.gather(period).cast(PERIODS),
    ).filter(kept)
    table = table.unpivot(index=[*KEYS, "treated_years", "period"], variable_name="dimension", value_name="severity")
    return like(table.drop_nulls("severity"), visits)


def severities_by_period(model: IRTLED, visits: Frame) -> Frame:
    """The `mean` severity in each `period`, and its `change` from the same people's untreated exam.

    A person counts once in a period, by their mean. `lower`, `upper` and `p_value` are of the change's paired t test.
    """
    keys, severity = ["dimension", "period"], pl.col("severity")
    exams = pl.DataFrame(serial_severities(model, visits)).with_columns(pl.col("period").cast(pl.String).cast(PERIODS))
    people = exams.group_by(*keys, "participant_id", maintain_order=True).agg(severity.mean())
    first = people.filter(period="untreated").select("dimension", "participant_id", first=severity)
    change = pl.when(pl.col("period") != "untreated").then(severity - pl.col("first"))
    table = (
        people.join(first, ["dimension", "participant_id"], maintain_order="left")
        .group_by(keys)
        .agg(people=pl.len(), mean=severity.mean(), change=change.mean(), error=change.std() / pl.len().sqrt())
        .sort(keys)
    )
    means, errors = table["change"].to_numpy(), table["error"].to_numpy()
    degrees, errors = table["people"].to_numpy() - 1.0, np.where(errors > 1e-9, errors, np.nan)
    reach, p_values = stdtrit(degrees, 0.975) * errors, 2 * stdtr(degrees, -np.abs(means / errors))
    return like(table.drop("error").with_columns(lower=means - reach, upper=means + reach, p_value=p_values), visits)
