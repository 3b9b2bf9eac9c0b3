"""A source's prescriptions as medications, and the dose that they add up to at each visit."""

from collections.abc import Sequence

import polars as pl

from nigra.etl.findings import Finding, Findings
from nigra.etl.ledd.directions import NO_FREQUENCY
from nigra.etl.ledd.doses import BY_SUPPLY, Prescription, read_dose
from nigra.etl.ledd.periods import with_known_ends
from nigra.etl.ledd.regimen import dose_frame, totals
from nigra.schemas.drugs import TRIPLE

UNRELATED = Finding("ignored", "unrelated_drug", "not a Parkinson's drug", costs_row=True)
BAD_PERIOD = Finding("doubtful", "unclear_period", "its dates are missing or reversed, so LEDD is unknown around it")
REPORTED_USED = Finding("repaired", "reported_ledd_used", "we cannot work out its dose, so the source's figure is used")
REPORTED_DIFFERS = Finding("doubtful", "reported_ledd_differs", "the source's figure is over 5% from ours")
REFILL = Finding("repaired", "overlap_counted_once", "overlaps a repeat or change of itself, which counts in its place")
OVERLAP = Finding(
    "doubtful", "overlap_unclear", "overlaps another strength of its drug, which may add to or replace it"
)

_TEXTS = ("source_id", "file", "drug", "strength", "directions", "reported_ledd", "ending")
_NUMBERS = ("strength_mg", "units_per_dose", "doses_per_day", "daily_mg", "start", "stop")
_SCHEMA = pl.Schema(
    dict.fromkeys(_TEXTS, pl.String())
    | dict.fromkeys(_NUMBERS, pl.Float64())
    | {"line": pl.Int64(), "only_parkinsons_drugs": pl.Boolean()}
)

is_dose_bearing = pl.col("status") != "apart"


def read_prescriptions(frames: Sequence[pl.DataFrame], scheme: str, findings: Findings) -> pl.DataFrame:
    """One row for each Parkinson's drug and period. An unknown start is minus infinity, and no stop is infinity."""
    rows = pl.concat([pl.DataFrame(schema=_SCHEMA), *frames], how="diagonal_relaxed").select(*_SCHEMA)
    inputs = list(Prescription._fields)
    distinct = rows.select(inputs).unique()
    doses = dose_frame([read_dose(Prescription(*row), scheme) for row in distinct.iter_rows()])
    position = rows.join(distinct.with_row_index(), inputs, nulls_equal=True, maintain_order="left")["index"]
    text = pl.concat_str("drug", "strength", "directions", separator=" | ", ignore_nulls=True)
    rows = rows.select("source_id", "start", "stop", "ending", "reported_ledd", "file", "line", text=text)
    rows = rows.hstack(doses[position])
    findings.add(UNRELATED, rows.filter(status="unrelated"))
    rows = _with_periods(_with_reported(rows.filter(pl.col("status") != "unrelated"), findings), findings)
    rows = with_known_ends(rows, findings)
    for (status, note), places in rows.drop_nulls("note").group_by("status", "note"):
        if status == "unknown":
            findings.add(Finding("doubtful", "unknown_dose", f"LEDD is unknown while this is taken: {note}"), places)
        elif status == "counted":
            findings.add(Finding("repaired", "dose_by_supply" if note == BY_SUPPLY else "drug_name", str(note)), places)
    return rows.with_columns(scheme=pl.lit(scheme))


def _with_reported(rows: pl.DataFrame, findings: Findings) -> pl.DataFrame:
    """Read the source's own figure, a number or `LD x 0.33`, and fall back on it where we have none."""
    cell, led = pl.col("reported_ledd"), pl.col("led")
    bare = cell.str.replace(r"(?i) ?mg(/d(ay)?)?$", "")
    number = bare.str.replace(r"^(\d+),(\d\d?)$", "${1}.${2}").cast(pl.Float64, strict=False)
    share = cell.str.extract(r"(?i)LD\)?\s*[x*]\s*(\d*[.,]\d+)").str.replace(",", ".").cast(pl.Float64)
    rows = rows.with_columns(reported_led=pl.when(number.is_finite(), number >= 0).then(number), reported_share=share)
    reported, is_alone = pl.col("reported_led"), pl.col("drug").ne_missing(TRIPLE)
    is_plain = pl.col("rule").is_in(["levodopa", "linear"])
    findings.add(REPORTED_DIFFERS, rows.filter(is_plain, is_alone, (led - reported).abs() > 0.05 * led))
    falls_back = (pl.col("status") == "unknown") & (reported > 0) & is_alone
    findings.add(REPORTED_USED, rows.filter(falls_back))
    rule = pl.when(pl.col("drug_class") == "levodopa").then(pl.lit("levodopa")).otherwise(pl.lit("linear"))
    replacements = {"status": pl.lit("counted"), "led": reported, "rule": rule, "factor": None, "note": None}
    return rows.with_columns(
        pl.when(falls_back).then(new).otherwise(name).alias(name) for name, new in replacements.items()
    )


def _with_periods(rows: pl.DataFrame, findings: Findings) -> pl.DataFrame:
    start, stop = pl.col("start").fill_nan(None), pl.col("stop").fill_nan(None)
    is_unclear = (start.is_null() | pl.col("stop").is_nan() | (stop < start)).fill_null(False) & is_dose_bearing
    findings.add(BAD_PERIOD, rows.filter(is_unclear))
    start, stop = start.fill_null(-float("inf")), stop.fill_null(float("inf"))
    return rows.with_columns(
        status=pl.when(is_unclear).then(pl.lit("unknown")).otherwise("status"),
        start=pl.min_horizontal(start, stop),
        stop=pl.max_horizontal(start, stop),
    )


def ledd_at(visits: pl.DataFrame, medications: pl.DataFrame, findings: Findings, *, is_complete: bool) -> pl.DataFrame:
    """`ledd_known`, `ledd_complete`, `ledd_reported` and `is_ongoing` for each visit at which some drug is taken."""
    time, start, stop = pl.col("time"), pl.col("start"), pl.col("stop")
    is_undirected = pl.col("note").is_in([BY_SUPPLY, NO_FREQUENCY]).fill_null(False)
    medications = medications.with_columns(is_undirected=is_undirected).drop("text", "note")
    pairs = visits.lazy().select("visit", "source_id", "time").join(medications.lazy(), "source_id")
    taken = pairs.filter(time.is_between(start, stop)).collect().sort("visit", "start", "file", "line")
    # A dose that changes on the day or in the month of a visit counts once, as the new dose.
    starts, stops = is_dose_bearing & (start == time), is_dose_bearing & (stop == time)
    successors = (
        pl.when(start < time)
        .then(starts.any().over("visit", "drug_class"))
        .otherwise((starts & ~stops).any().over("visit", "drug_class"))
    )
    # A drug that is known only by the source's figure may be levodopa, or the new or old form of one that changes.
    may_interact = (
        (pl.col("comt_share") > 0).any().over("visit")
        | (starts & (stops & ~starts).any().over("visit"))
        | (stops & (starts & ~stops).any().over("visit"))
    )
    status = pl.when(pl.col("drug").is_null(), may_interact).then(pl.lit("unknown")).otherwise("status")
    taken = taken.with_columns(is_replaced=stops & successors, status=status)
    is_ongoing = is_dose_bearing & (start < time) & ((stop > time) | pl.col("is_replaced"))
    ongoing = taken.group_by("visit").agg(is_ongoing=is_ongoing.any())
    taken = _without_overlaps(taken.filter(~pl.col("is_replaced")), findings, is_complete=is_complete)
    ours = totals(taken, "visit").select("visit", "ledd_known", "ledd_complete")
    return ours.join(ongoing, "visit").join(_reported_totals(taken), "visit")


def _without_overlaps(taken: pl.DataFrame, findings: Findings, *, is_complete: bool) -> pl.DataFrame:
    """A refill is not a second dose. Outside a kept log, a newer order also replaces an older one of its product."""
    is_dosed = (pl.col("status") == "counted") & pl.col("daily_mg").is_not_null() & (pl.col("led") > 0)
    drug = ["visit", "drug", "form", "status"]
    if not is_complete:  # a record with no directions, beside an order that has them, is that order's dispensing
        has_order = (is_dosed & ~pl.col("is_undirected")).any().over("visit", "drug", "form", "strength_mg")
        findings.add(REFILL, taken.filter("is_undirected", has_order))
        taken = taken.remove("is_undirected", has_order)
    is_repeat = ~pl.struct(*drug, "strength_mg", "daily_mg", "timing").is_last_distinct()
    if not is_complete:
        is_repeat |= pl.col("start") < pl.col("start").max().over(*drug, "strength_mg", "timing")
    taken = taken.with_columns(is_repeat=is_dosed & is_repeat)
    findings.add(REFILL, taken.filter("is_repeat"))
    taken = taken.filter(~pl.col("is_repeat"))
    if is_complete:
        return taken
    is_unclear = (
        is_dosed & (pl.col("rule") != "fixed") & (pl.col("start") < pl.col("start").max().over(*drug, "timing"))
    )
    findings.add(OVERLAP, taken.filter(is_unclear))
    return taken.with_columns(status=pl.when(is_unclear).then(pl.lit("unknown")).otherwise("status"))


def _reported_totals(taken: pl.DataFrame) -> pl.DataFrame:
    """The source's figures added up. A triple tablet with only `LD x 0.33` gives its levodopa by its dose."""
    share = pl.col("reported_share")
    led = pl.coalesce("reported_led", pl.when(share.is_not_null()).then("led"))
    levodopa = led.filter(pl.col("drug_class") == "levodopa").sum()
    is_whole = (led.is_not_null() | ~is_dose_bearing).all() & led.is_not_null().any()
    return taken.group_by("visit").agg(
        ledd_reported=pl.when(is_whole).then((led.sum() + levodopa * share.unique().sum()).round(6))
    )
