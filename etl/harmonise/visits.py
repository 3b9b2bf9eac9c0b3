"""Rows into visits, and visits onto years since baseline."""

import polars as pl

from nigra.etl.findings import Finding, Findings
from nigra.etl.harmonise.precedence import Precedence, gather, settled, winners
from nigra.etl.read.recognise import matches
from nigra.schemas.mapping import Mapping, Schedule

NOT_A_VISIT = Finding("ignored", "not_a_visit", "its label is that of a log, not of a visit", costs_row=True)
BLANK_FORM = Finding("ignored", "blank_form", "a form with nothing filled in", costs_row=True)
NO_VISIT = Finding("ignored", "no_visit", "nothing was measured at a visit with this label", costs_row=True)
NO_TIME = Finding("rejected", "no_time", "its visit has no date and no place in the schedule", costs_row=True)
UNDATED = Finding("repaired", "undated_visit", "its visit has no date, so the scheduled month is used")
NO_BASELINE = Finding("repaired", "no_baseline", "there is no dated baseline, so it is counted back from this visit")
DATED_APART = Finding("doubtful", "dated_apart", "dated over six months from the rest of its visit")
OFF_SCHEDULE = Finding("doubtful", "off_schedule", "its visit is dated over a year from when it was due")

_ONE_VISIT = Schedule(months={"BL": 0})


def years_since_baseline(time: pl.Expr, mapping: Mapping) -> pl.Expr:
    """Rounded, so that one moment always gives one number: the last bit of a quotient depends on the code path."""
    return ((time - pl.col("baseline_time")) / mapping.ticks_per_year).round(12)


def schedule_of(mapping: Mapping) -> Schedule | None:
    """A source with no times at all has one visit a person."""
    return mapping.schedule or (None if any(table.time for table in mapping.tables) else _ONE_VISIT)


def label_rows(frame: pl.DataFrame, mapping: Mapping, findings: Findings) -> pl.DataFrame:
    """Give each row its precedence and, under a schedule, its visit's label as the schedule spells it."""
    frame = frame.with_columns(precedence=pl.lit(Precedence.OWN, pl.Int8))
    if "prefer_latest" in frame.columns:
        frame = frame.rename({"prefer_latest": "preference"})
    elif "prefer_filled" in frame.columns:
        frame = frame.with_columns(preference=pl.col("prefer_filled").is_not_null().cast(pl.Float64))
    measures = [name for name in frame.columns if name in mapping.dictionary]
    if measures and mapping.skip_blank_forms:
        is_blank = pl.all_horizontal(pl.col(measures).is_null())
        findings.add(BLANK_FORM, frame.filter(is_blank))
        frame = frame.filter(~is_blank)
    schedule = schedule_of(mapping)
    if schedule is _ONE_VISIT and (measures or {"age", "ledd", "med_state", "has_dbs"} & set(frame.columns)):
        return frame.with_columns(label=pl.lit("BL"))
    if schedule is None or "label" not in frame.columns:
        return frame
    spelling = {label.upper(): label for label in schedule.months}
    fold = {label.upper(): target.upper() for label, target in schedule.fold.items()}
    label = pl.col("label").str.to_uppercase()
    is_log = pl.col("label").is_in([text for text in frame["label"].unique() if matches(text, schedule.not_visits)])
    findings.add(NOT_A_VISIT, frame.filter(is_log))
    return frame.filter(~is_log).with_columns(
        label=label.replace(fold).replace(spelling),
        precedence=pl.when(label.is_in(list(fold))).then(pl.lit(Precedence.FOLDED, pl.Int8)).otherwise("precedence"),
    )


def align(frames: list[pl.DataFrame], mapping: Mapping, findings: Findings) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """The visits in order, numbered in the column `visit`, and `frames` with that column on every row of a visit."""
    schedule = schedule_of(mapping)
    key = "label" if schedule else "time"
    keys = ["source_id", key]
    # An age alone does not show that a visit took place.
    shown = [frame for frame in frames if {"time", "ledd", "med_state", *mapping.dictionary} & set(frame.columns)]
    rows = gather(shown, key, "source_id", "label", "time")
    visits = (
        winners(rows, keys)
        .sort("file", "line")
        .group_by(keys)
        .agg(pl.col("file", "line").first(), *([] if schedule else [pl.col("label").min()]))
    )
    if schedule:
        # The date that most forms carry, and the earliest of those that tie.
        dates = winners(rows.drop_nulls("time"), keys).group_by(*keys, "time").len()
        dates = dates.sort("len", "time", descending=[True, False]).unique(keys, keep="first").drop("len")
        visits = visits.join(dates, keys, how="left")
    due = pl.col("label").replace_strict(schedule.months if schedule else {}, default=None, return_dtype=pl.Float64)
    visits = _on_years(visits.with_columns(due=due / 12), frames, mapping, findings)
    unplaced = visits.filter(pl.col("years").is_null())
    visits = visits.drop_nulls("years").sort("source_id", "years", key).with_row_index("visit")

    numbered = []
    for frame in frames:
        if key in frame.columns:
            frame = frame.join(visits.select(*keys, "visit", visit_time="time"), keys, how="left")
            strays = frame.filter(pl.col("visit").is_null())
            findings.add(NO_TIME, strays.join(unplaced, keys, how="semi"))
            findings.add(NO_VISIT, strays.join(unplaced, keys, how="anti"))
            frame = frame.drop_nulls("visit")
            if "time" in frame.columns:
                is_apart = (pl.col("time") - pl.col("visit_time")).abs() > mapping.ticks_per_year / 2
                findings.add(DATED_APART, frame.filter(is_apart))
        numbered.append(frame.drop("visit_time", strict=False))
    return _named(visits, mapping), numbered


def _on_years(visits: pl.DataFrame, frames: list[pl.DataFrame], mapping: Mapping, findings: Findings) -> pl.DataFrame:
    """Baseline is the baseline visit, else the stated one, else counted back by the schedule, else the first visit."""
    ticks = mapping.ticks_per_year
    time, due = pl.col("time"), pl.col("due")
    visits = visits.join(
        settled(frames, "baseline", "source_id", findings).select("source_id", "baseline"), "source_id", how="left"
    )
    if mapping.time_unit == "date":
        found = pl.coalesce(time.filter(due == 0).min().over("source_id"), "baseline")
        is_anchor = due == due.filter(time.is_not_null()).min().over("source_id")
        findings.add(NO_BASELINE, visits.filter(found.is_null() & is_anchor & time.is_not_null()))
        visits = visits.with_columns(found=found, counted_back=pl.when(is_anchor).then((time - due * ticks).round()))
        counted_back = pl.col("counted_back").min().over("source_id")
        baseline = pl.coalesce("found", counted_back, time.min().over("source_id"))
    else:
        baseline = pl.col("baseline").fill_null(0)
    visits = visits.with_columns(baseline_time=baseline, is_dated=time.is_not_null())
    visits = visits.with_columns(years=pl.coalesce(years_since_baseline(time, mapping), due.round(12)))
    if any(table.time for table in mapping.tables):
        findings.add(UNDATED, visits.filter(time.is_null() & due.is_not_null()))
    findings.add(OFF_SCHEDULE, visits.filter((pl.col("years") - due).abs() > 1))
    return visits.with_columns(time=pl.coalesce(time, pl.col("baseline_time") + due * ticks))


def _named(visits: pl.DataFrame, mapping: Mapping) -> pl.DataFrame:
    """Add each visit's date, a label if it has none, and its ids."""
    ticks = pl.when("is_dated").then("time").cast(pl.Int32, strict=False)
    if mapping.time_unit != "date":
        date = pl.lit(None, pl.Date)
        when = pl.col("time").cast(pl.String).str.strip_suffix(".0") + f" {mapping.time_unit}"
    else:
        date = pl.date(1970 + ticks // 12, ticks % 12 + 1, 1) if mapping.month_only else ticks.cast(pl.Date)
        when = date.dt.to_string("%Y-%m" if mapping.month_only else "%Y-%m-%d")
    participant = f"{mapping.source}:" + pl.col("source_id")
    return visits.with_columns(
        date=date,
        label=pl.coalesce("label", when),
        participant_id=participant,
        visit_id=participant + ":" + (pl.col("label") if schedule_of(mapping) else when),
    )
