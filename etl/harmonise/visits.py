"""Rows into visits, and visits onto years since baseline."""

import polars as pl

from nigra.etl.findings import Finding, Findings
from nigra.etl.harmonise.precedence import Precedence, gather, settled, winners
from nigra.etl.read.cells import TIME_ROLES
from nigra.etl.read.recognise import matches
from nigra.schemas.mapping import PERSON_ROLES, VISIT_ROLES, Grid, Mapping, Schedule

NOT_A_VISIT = Finding("ignored", "not_a_visit", "its label is that of a log, not of a visit", costs_row=True)
BLANK_FORM = Finding("ignored", "blank_form", "a form with no value that can be used", costs_row=True)
NO_VISIT = Finding("ignored", "no_visit", "nothing was measured at a visit with this label", costs_row=True)
NO_TIME = Finding("rejected", "no_time", "its visit has no date and no place in the schedule", costs_row=True)
UNDATED = Finding("repaired", "undated_visit", "its visit has no date, so the scheduled month is used")
NO_BASELINE = Finding("repaired", "no_baseline", "there is no dated baseline, so it is counted back from this visit")
DATED_APART = Finding("doubtful", "dated_apart", "dated over six months from the rest of its visit")
OFF_SCHEDULE = Finding("doubtful", "off_schedule", "its visit is dated over a year from when it was due")

_ONE_VISIT = Schedule(months={"BL": 0})
_FOLDED, _OWN = pl.lit(Precedence.FOLDED, pl.Int8), pl.lit(Precedence.OWN, pl.Int8)


def years_since_baseline(time: pl.Expr, mapping: Mapping) -> pl.Expr:
    """Rounded, so that one moment always gives one number: the last bit of a quotient depends on the code path."""
    return ((time - pl.col("baseline_time")) / mapping.ticks_per_year).round(12)


def schedule_of(mapping: Mapping) -> Schedule | None:
    """A source with no times at all has one visit a person."""
    return mapping.schedule or (None if any(table.time for table in mapping.tables) else _ONE_VISIT)


def participant_id(mapping: Mapping) -> pl.Expr:
    """The source's name and its id, unless the id's prefix shows whose person of another source this is."""
    source_id = pl.col("source_id")
    known = (
        pl.when(source_id.str.starts_with(prefix)).then(f"{source}:" + source_id.str.strip_prefix(prefix))
        for prefix, source in mapping.same_people.items()
    )
    return pl.coalesce(*known, f"{mapping.source}:" + source_id)


def label_rows(frame: pl.DataFrame, mapping: Mapping, findings: Findings) -> list[pl.DataFrame]:
    """`frame` with each row's precedence and label, and apart from it what it says of people, which needs no visit."""
    fills_gaps = pl.col("fills_gaps") if "fills_gaps" in frame.columns else pl.lit(False)
    frame = frame.with_columns(precedence=pl.when(fills_gaps).then(_FOLDED).otherwise(_OWN))
    facts = [role for role in PERSON_ROLES if role in frame.columns]
    measures = [name for name in frame.columns if name in mapping.dictionary]
    if not (measures or VISIT_ROLES & set(frame.columns)):
        return [frame]
    people = [frame.select("source_id", "file", "line", "precedence", *facts)] if facts else []
    frame = frame.drop(facts).with_columns(is_only_of_visit=not facts)
    if "prefer_latest" in frame.columns:
        frame = frame.rename({"prefer_latest": "preference"})
    elif "prefer_filled" in frame.columns:
        frame = frame.with_columns(preference=pl.col("prefer_filled").is_not_null().cast(pl.Float64))
    if measures and mapping.skip_blank_forms and not facts:
        is_blank = pl.all_horizontal(pl.col(measures).is_null(), pl.col("^(med_state|has_dbs)$").is_null())
        findings.add(BLANK_FORM, frame.filter(is_blank))
        frame = frame.filter(~is_blank)
    schedule = schedule_of(mapping)
    if schedule is _ONE_VISIT:
        frame = frame.with_columns(label=pl.lit("BL"))
    return [*people, _by_schedule(frame, schedule, findings) if schedule else frame]


def _by_schedule(frame: pl.DataFrame, schedule: Schedule, findings: Findings) -> pl.DataFrame:
    """Spell each label as the schedule does, and fold the visits that only fill gaps into their targets."""
    spelling = {label.upper(): label for label in schedule.months}
    fold = {label.upper(): target.upper() for label, target in schedule.fold.items()}
    labels, folded = {}, []
    for text in frame["label"].unique():
        stem = text.upper().partition(schedule.repeat_mark)[0] if schedule.repeat_mark else text.upper()
        target = fold.get(stem, stem)
        labels[text] = None if matches(text, schedule.not_visits) else spelling.get(target, target)
        folded += [text] * (target != text.upper())
    frame = frame.with_columns(
        label=pl.col("label").replace_strict(labels, return_dtype=pl.String),
        precedence=pl.when(pl.col("label").is_in(folded)).then(_FOLDED).otherwise("precedence"),
    )
    findings.add(NOT_A_VISIT, frame.filter("is_only_of_visit", pl.col("label").is_null()))
    return frame.drop_nulls("label")


def align(frames: list[pl.DataFrame], mapping: Mapping, findings: Findings) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """The visits in order, numbered in the column `visit`, and `frames` with that column on every row of a visit."""
    schedule = schedule_of(mapping)
    key = "label" if schedule else "time"
    keys = ["source_id", key]
    shown = [frame for frame in frames if _shows_visits(frame, mapping)]
    rows = gather(shown, key, "source_id", "label", "time")
    rows = rows.group_by("source_id", "label", "time", "precedence").agg(pl.len(), pl.col("file", "line").first())
    visits = (
        winners(rows, keys)
        .sort("file", "line")
        .group_by(keys)
        .agg(pl.col("file", "line").first(), *([] if schedule else [pl.col("label").min()]))
    )
    if schedule:
        # The date that most forms carry, and the earliest of those that tie.
        dates = winners(rows.drop_nulls("time"), keys)
        dates = dates.sort("len", "time", descending=[True, False]).unique(keys, keep="first").select(*keys, "time")
        visits = visits.join(dates, keys, how="left")
    due = pl.col("label").replace_strict(schedule.months if schedule else {}, default=None, return_dtype=pl.Float64)
    visits = _on_years(visits.with_columns(due=due / 12), frames, mapping, findings)
    unplaced = visits.filter(pl.col("years").is_null())
    visits = visits.drop_nulls("years").sort("source_id", "years", key).with_row_index("visit")

    if mapping.grid:
        visits = _on_grid(visits, mapping.grid)

    numbered = []
    for frame in frames:
        if key in frame.columns:
            frame = frame.join(visits.select(*keys, "visit", visit_time="time"), keys, how="left")
            strays = frame.filter(pl.col("visit").is_null(), pl.all_horizontal(True, pl.col("^is_only_of_visit$")))
            findings.add(NO_TIME, strays.join(unplaced, keys, how="semi"))
            findings.add(NO_VISIT, strays.join(unplaced, keys, how="anti"))
            frame = frame.drop_nulls("visit")
            if "time" in frame.columns:
                is_apart = (pl.col("time") - pl.col("visit_time")).abs() > mapping.ticks_per_year / 2
                findings.add(DATED_APART, frame.filter(is_apart))
        numbered.append(frame)
    return _named(visits, mapping), numbered


def _shows_visits(frame: pl.DataFrame, mapping: Mapping) -> bool:
    """An age alone does not show that a visit took place."""
    has_times = "time" in frame.columns and bool(frame["time"].count())
    return has_times or not {"ledd", "med_state", "drug", *mapping.dictionary}.isdisjoint(frame.columns)


def _on_grid(visits: pl.DataFrame, grid: Grid) -> pl.DataFrame:
    """Give each due time to the encounter nearest to it. Its own time stays as it is."""
    months = 12 * pl.col("years")
    visits = visits.with_columns(nearest=(months / grid.every_months).round() * grid.every_months + 0.0)
    gap = (months - pl.col("nearest")).abs()
    is_match = (gap <= grid.window_months) & (gap.rank("ordinal").over("source_id", "nearest") == 1)
    name = pl.col("nearest").cast(pl.String).str.strip_suffix(".0") + " months"
    return visits.with_columns(
        due=pl.when(is_match).then(pl.col("nearest") / 12), label=pl.when(is_match).then(name).otherwise("label")
    )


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
        if not any(table.roles.keys() & set(TIME_ROLES) - {"time"} for table in mapping.tables):
            baseline = baseline.fill_null(0)  # with no other date to compare with, any clock will do
    else:
        baseline = pl.col("baseline").fill_null(0)
    visits = visits.with_columns(baseline_time=baseline, is_dated=time.is_not_null())
    visits = visits.with_columns(years=pl.coalesce(years_since_baseline(time, mapping), due.round(12)))
    if visits["is_dated"].any():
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
    participant = participant_id(mapping)
    return visits.with_columns(
        date=date,
        due_years="due",
        label=pl.coalesce("label", when),
        participant_id=participant,
        visit_id=participant + ":" + (pl.col("label") if schedule_of(mapping) else when),
    )
