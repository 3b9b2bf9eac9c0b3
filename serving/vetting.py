"""Harmonised visits from outside, row by row: a value that cannot be right costs its row, and never the batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self
from unicodedata import normalize

import numpy as np
import pandas as pd
import polars as pl

from nigra.models.frames import Bools, Floats, Frame, blanks, columns_of
from nigra.models.panel import KEYS
from nigra.models.results import joined
from nigra.schemas.concept import OwnConcept
from nigra.schemas.vocabulary import CODED_ROLES, COHORTS, MED_STATES

_CODED, _STRANGE = ("cohort", "sex", "med_state"), "?"
TEXTS = (*_CODED, "exam_left_out")
MOST_YEARS = 120
_AGE, _YEARS = OwnConcept(minimum=0, maximum=MOST_YEARS), OwnConcept(minimum=-MOST_YEARS, maximum=MOST_YEARS)
_DOSE = OwnConcept(minimum=0, maximum=100_000)
CONTEXT = {
    "baseline_age": _AGE,
    "female": OwnConcept(minimum=0, maximum=1, step=1),
    "age": _AGE,
    "ledd": _DOSE,
    "ledd_known": _DOSE,
    "treatment_start_years": _YEARS,
    "dbs_years": _YEARS,
}
BLANKS = ["", "na", "n/a", "#n/a", "nan", "null", "none"]
_LARGEST = 1e15  # of a concept with no limits of its own: far more overflows a model's sums of squares


@dataclass(frozen=True)
class Scales:
    """The numeric columns of a table, `years` first, with the values that each may take."""

    names: list[str]
    lowest: Floats  # (columns, 1), like the next two
    highest: Floats
    step: Floats  # NaN for none

    @classmethod
    def of(cls, concepts: Mapping[str, OwnConcept]) -> Self:
        every = {"years": _YEARS, **CONTEXT, **concepts}
        limits = np.array([(each.minimum, each.maximum, each.step) for each in every.values()], dtype=float)
        lowest, highest, step = limits.T[:, :, None]
        return cls(list(every), np.fmax(lowest, -_LARGEST), np.fmin(highest, _LARGEST), step)


@dataclass(frozen=True)
class Vetted:
    """Visits with one type for each column, and what is wrong with each row."""

    texts: pl.DataFrame  # participant_id and TEXTS
    values: Floats  # (columns, rows), with NaN where a value is missing
    names: list[str]
    faults: pl.Series  # null for a sound row

    @classmethod
    def of(cls, visits: Frame, scales: Scales) -> Self:
        given = _given(visits, [*TEXTS, *scales.names])
        values = np.full((len(scales.names), len(visits)), np.nan)
        for position, name in enumerate(scales.names):
            if name in given:
                values[position] = as_numbers(given[name]).to_numpy()
        ids = given["participant_id"]
        ids = ids.fill_nan(None) if ids.dtype.is_float() else ids if ids.dtype.is_numeric() else as_text(ids)
        texts = {name: given.get(name, blanks(len(visits), pl.String())) for name in TEXTS}
        texts = {name: coded(column, name) if name in _CODED else as_text(column) for name, column in texts.items()}
        by_sex, female = as_female(texts["sex"]).to_numpy(), values[scales.names.index("female")]
        faults = {
            "participant_id is missing": ids.is_null().to_numpy(),
            "years is missing": np.isnan(values[0]),
            "sex and female disagree": np.abs(by_sex - female) > 0,
            **{
                f"{name} is not one of {', '.join(words)}": texts[name].eq_missing(_STRANGE).to_numpy()
                for name, words in (("cohort", COHORTS), ("med_state", MED_STATES))
            },
        }
        np.copyto(female, by_sex, where=np.isnan(female))
        faults |= _off_scale(values, scales)
        return cls(pl.DataFrame({"participant_id": ids} | texts), values, scales.names, joined(faults, "; ", len(ids)))

    def column(self, name: str) -> Floats:
        values: Floats = self.values[self.names.index(name)]
        return values

    def without(self, names: Sequence[str], rows: Bools, why: pl.Expr) -> Self:
        """These visits with `names` blank in some `rows`, whose exam is left out for the reason `why`."""
        if not rows.any():
            return self
        cells, values = np.ix_(np.isin(self.names, names), rows), self.values.copy()
        had_exam = np.zeros(len(rows), dtype=bool)
        had_exam[rows], values[cells] = ~np.isnan(values[cells]).all(axis=0), np.nan
        texts = self.texts.with_columns(exam_left_out=pl.when(pl.Series(had_exam)).then(why).otherwise("exam_left_out"))
        return replace(self, texts=texts, values=values)

    def table(self) -> pl.DataFrame:
        columns = [pl.Series(name, row, nan_to_null=True) for name, row in zip(self.names, self.values, strict=True)]
        return self.texts.hstack(columns)


def as_numbers(column: pl.Series) -> pl.Series:
    """`column` as floats. Whatever is neither a number nor a blank becomes infinite, which no scale allows."""
    if (kind := column.dtype) == pl.Float64:
        return column
    if kind.is_numeric() or kind in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64)
    if kind not in (pl.String, pl.Categorical, pl.Enum):
        return pl.Series(column.name, np.where(column.is_null(), np.nan, np.inf))
    text = column.cast(pl.String).str.strip_chars().str.to_lowercase()
    parsed = text.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
    return parsed.set(parsed.is_null() & ~text.is_in(BLANKS).fill_null(True), np.inf)


def coded(column: pl.Series, role: str) -> pl.Series:
    """The warehouse's own word for each cell, however it is spelt. A strange one stays apart from a blank."""
    column = as_text(column)
    meanings = {}
    for cell in column.unique().drop_nulls() if column.count() else ():
        word = normalize("NFKC", cell).casefold().strip(". ")
        meanings[cell] = None if word in BLANKS else CODED_ROLES[role].get(word, _STRANGE)
    if all(cell == word for cell, word in meanings.items()):
        return column
    return column.replace_strict(meanings, default=None, return_dtype=pl.String)


def as_female(sex: pl.Series) -> pl.Series:
    """A `coded` sex as 1 or 0, and null for any other."""
    is_female = (sex == "female").cast(pl.Float64)
    return is_female.set(is_strange, None) if (is_strange := sex.eq_missing(_STRANGE)).any() else is_female


def as_text(column: pl.Series) -> pl.Series:
    """`column` with no spaces around its cells, and null for a blank."""
    text = (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)
    text = text.str.strip_chars() if text.count() else text
    return text.set(is_blank, None) if (is_blank := text == "").any() else text


def _given(visits: Frame, names: list[str]) -> dict[str, pl.Series]:
    """The keys, and those of `names` that `visits` has."""
    present = set(getattr(visits, "columns", ()))
    names = [name for name in names if name in present]
    if isinstance(visits, pd.DataFrame):
        mixed = [name for name, kind in visits.dtypes.items() if kind == np.dtype(object) and name in (*KEYS, *names)]
        visits = visits.astype(dict.fromkeys(mixed, "str")) if mixed else visits
    return columns_of(visits, KEYS, names).to_dict()


def _off_scale(values: Floats, scales: Scales) -> dict[str, Bools]:
    is_off = (values < scales.lowest) | (values > scales.highest)
    stepped = ~np.isnan(scales.step[:, 0])
    with np.errstate(invalid="ignore", over="ignore"):
        steps = values[stepped] / scales.step[stepped]
        steps -= np.rint(steps)
        is_off[stepped] |= np.abs(steps, out=steps) > 1e-6
    faults = {}
    for position in np.flatnonzero(is_off.any(axis=1)):
        name, is_infinite = scales.names[position], np.isinf(values[position])
        faults[f"{name} is not a finite number"] = is_infinite
        faults[f"{name} is outside its scale"] = is_off[position] & ~is_infinite
    return faults
