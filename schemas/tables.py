"""The warehouse's tables. Every source passes these checks before it is published or scored."""

import pandera.polars as pa
import polars as pl

from nigra.schemas.concept import Concept
from nigra.schemas.vocabulary import COHORTS, MED_STATES, SEVERITIES, SEXES, SIDES


def _required(dtype: type[pl.DataType], description: str, *checks: pa.Check, unique: bool = False) -> pa.Column:
    return pa.Column(dtype, list(checks), description=description, unique=unique)


def _optional(dtype: type[pl.DataType], description: str, *checks: pa.Check) -> pa.Column:
    return pa.Column(dtype, list(checks), description=description, nullable=True)


def _table(columns: dict[str, pa.Column], unique: list[str] | None = None) -> pa.DataFrameSchema:
    return pa.DataFrameSchema(columns, unique=unique, strict=True, ordered=True)


_PARTICIPANT = _required(pl.String, "The participant")
_PLACE = {"file": _required(pl.String, "The file it came from"), "line": _required(pl.Int64, "Its line, from 1")}
_DOSE = pa.Check.ge(0)

TABLES = {
    "participants": _table(
        {
            "participant_id": _required(pl.String, "source:source_id, unique across sources", unique=True),
            "source": _required(pl.String, "The source's name"),
            "source_id": _required(pl.String, "The id as in the file"),
            "cohort": _optional(pl.String, "Diagnostic group", pa.Check.isin(COHORTS)),
            "enrolled": _optional(pl.Boolean, "False for a screen failure and the like; null if not recorded"),
            "sex": _optional(pl.String, "Sex", pa.Check.isin(SEXES)),
            "baseline_age": _optional(pl.Float64, "Age at baseline", pa.Check.in_range(0, 120)),
            "education_years": _optional(pl.Float64, "Years of education"),
            "low_education": _optional(pl.Boolean, "Twelve years of education or fewer, which earns a MoCA point"),
            "affected_side": _optional(pl.String, "The side most affected at onset", pa.Check.isin(SIDES)),
            "diagnosis_years": _optional(pl.Float64, "When Parkinson's was diagnosed"),
            "died": _optional(pl.Boolean, "Whether a death is recorded; null if the source does not say"),
            "death_years": _optional(pl.Float64, "When the death, or the withdrawal for it, is dated"),
            "treatment_start_years": _optional(pl.Float64, "When drug treatment began; null if never or unknown"),
            "dbs_years": _optional(pl.Float64, "When deep brain stimulation is first recorded"),
            "baseline_time": _optional(pl.Float64, "Baseline on the source's clock: days or months since 1970"),
        }
    ),
    "visits": _table(
        {
            "visit_id": _required(pl.String, "participant_id:label, or with the time if labels recur", unique=True),
            "participant_id": _PARTICIPANT,
            "label": _required(pl.String, "The source's name for the visit, or else its time"),
            "years": _required(pl.Float64, "Years since baseline"),
            "due_years": _optional(pl.Float64, "When the schedule or the grid has this visit due"),
            "age": _optional(pl.Float64, "baseline_age + years"),
            "ledd": _optional(pl.Float64, "Levodopa equivalent daily dose, mg; null if any part is unknown", _DOSE),
            "ledd_complete": _required(pl.Boolean, "Whether ledd is known"),
            "ledd_known": _required(pl.Float64, "The part of the dose that is known", _DOSE),
            "ledd_reported": _optional(pl.Float64, "The dose by the source's own figures for each drug"),
            "date": _optional(pl.Date, "The date; the first of the month where the source has only months"),
            "time": _optional(pl.Float64, "The visit on the source's clock"),
            **_PLACE,
        }
    ),
    "medications": _table(
        {
            "participant_id": _PARTICIPANT,
            "start_years": _optional(pl.Float64, "When it was first taken; null if unknown"),
            "stop_years": _optional(pl.Float64, "When it was last taken; null if it still is"),
            "text": _optional(pl.String, "Its name, strength and directions as written"),
            "status": _required(pl.String, "Its part in LEDD", pa.Check.isin(["counted", "unknown", "apart"])),
            "note": _optional(pl.String, "Why it is unknown or listed apart"),
            "drug": _optional(pl.String, "The ingredient"),
            "form": _optional(pl.String, "The release form"),
            "strength_mg": _optional(pl.Float64, "mg of the ingredient in a unit, a mL or a day's patch"),
            "daily_mg": _optional(pl.Float64, "mg a day", _DOSE),
            "scheme": _required(pl.String, "The table of factors"),
            "rule": _optional(pl.String, "How the factor applies: levodopa, linear, comt, boost or fixed"),
            "factor": _optional(pl.Float64, "The scheme's factor"),
            "led": _optional(pl.Float64, "What it adds to LEDD by itself, without any COMT share", _DOSE),
            "reported_ledd": _optional(pl.String, "The source's own figure, as written"),
            "start": _required(pl.Float64, "The start on the source's clock; minus infinity if unknown"),
            "stop": _required(pl.Float64, "The stop on the source's clock; infinity if there is none"),
            **_PLACE,
        }
    ),
    "findings": _table(
        {
            "source": _required(pl.String, "The source's name"),
            "file": _PLACE["file"],
            "line": _optional(pl.Int64, "Its line; null for a finding about a file"),
            "severity": _required(pl.String, "What became of the data", pa.Check.isin(SEVERITIES)),
            "code": _required(pl.String, "The kind of finding"),
            "message": _required(pl.String, "What was found, never quoting a cell"),
            "rows": _required(pl.Int64, "How many whole rows went unused for it"),
        }
    ),
    "files": _table(
        {
            "source": _required(pl.String, "The source's name"),
            "file": _required(pl.String, "The file", unique=True),
            "sha256": _required(pl.String, "The hash of its bytes"),
            "rows_read": _required(pl.Int64, "Rows under the header, blank ones aside"),
            "rows_used": _required(pl.Int64, "Rows of which something was used", pa.Check.ge(0)),
            "rows_rejected": _required(pl.Int64, "Rows that could not be used"),
            "rows_ignored": _required(pl.Int64, "Rows that were not needed"),
        }
    ),
}


def measures_table(concepts: dict[str, Concept]) -> pa.DataFrameSchema:
    """Some concepts side by side: at most one row for a visit and state, and every value on its scale."""
    columns = {"visit": _required(pl.UInt32, "The visit's number")}
    if any(concept.in_state for concept in concepts.values()):
        columns["med_state"] = pa.Column(pl.Enum(MED_STATES))
    low = [pl.col(name) < each.minimum for name, each in concepts.items() if each.minimum is not None]
    high = [pl.col(name) > each.maximum for name, each in concepts.items() if each.maximum is not None]
    is_off_scale = pl.any_horizontal(False, *low, *high).fill_null(False)
    on_scale = pa.Check(lambda data: data.lazyframe.select(~is_off_scale), name="on_scale")
    return pa.DataFrameSchema(columns, [on_scale], unique=list(columns))
