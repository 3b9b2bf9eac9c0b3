"""A hospital's coded records, whether from OMOP or FHIR, and the rules that hold for both."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date
from functools import cache

import polars as pl

from nigra.etl.emr.flat import LINE, typed_rows, with_blanks
from nigra.etl.findings import Finding
from nigra.etl.read.dates import date_order, read_date
from nigra.etl.read.extract import Extract, merged
from nigra.etl.read.recognise import matches
from nigra.schemas.mapping import Mapping
from nigra.schemas.sources.emr import DBS, EITHER_UPDRS

NOT_NEEDED = Finding("ignored", "not_mapped", "records that are not about Parkinson's, or that hold no value")
TOO_EARLY = Finding("ignored", "early_encounter", "before the first record of Parkinson's", costs_row=True)
LATER = Finding("ignored", "later_record", "an earlier record has this diagnosis or procedure", costs_row=True)
UNNAMED = Finding("ignored", "unnamed_drug", "a drug with no name, of someone with no sign of Parkinson's", True)
WHICH_UPDRS = Finding(
    "doubtful", "which_updrs", f"LOINC {EITHER_UPDRS} is used for both scales; it is read once the mapping says which"
)

COLUMNS = {
    "people": ("person", "sex", "birth"),
    "diagnoses": ("person", "date", "code"),
    "procedures": ("person", "date", "code"),
    "encounters": ("person", "date"),
    "deaths": ("person", "date"),
    "measures": ("person", "date", "moment", "code", "value", "unit", "state"),
    "prescriptions": ("person", "drug", "directions", "start", "stop", "ending"),
}
_FILE, _DAY = "#file", "#day"


class Records:
    """Takes rows of text with the `COLUMNS` of their kind, and gives an extract."""

    def __init__(self, mapping: Mapping) -> None:
        self.extract = Extract(mapping)
        self.has_diagnoses = False  # of any disease: without them, nobody can be said not to have Parkinson's
        self._tables = {table.file: table for table in mapping.tables}
        self._rows: dict[str, list[pl.DataFrame]] = defaultdict(list)
        measures = self._tables["measures"].measures
        self._concepts = {origin.column or "": name for name, origins in measures.items() for origin in origins}
        self._state_codes = list(self._tables["states"].where.values()) if "states" in self._tables else []
        self._entries = {
            "diagnoses": _finder(self._tables["diagnoses"].cohort[0].codes),
            "procedures": _finder(DBS),
            "measures": _finder([*self._state_codes, *self._concepts, EITHER_UPDRS]),
        }

    def entry(self, kind: str, codes: Iterable[str]) -> str:
        """The mapping's entry for a record that has all these codes, or nothing if it is not wanted."""
        return min(filter(None, map(self._entries[kind], codes)), default=(0, ""))[1]

    def add(self, kind: str, file: str, rows: pl.DataFrame) -> None:
        rows = with_blanks(rows, COLUMNS[kind]).select(LINE, *COLUMNS[kind])
        if kind == "measures":  # a score and its state may lie in files that spell their day differently
            texts = rows["date"].unique()
            order = self.extract.mapping.date_order or date_order(texts, file, month_only=False)
            days = {text: str(when.day) for text in texts if (when := read_date(text, order, date.today().year))}
            rows = rows.with_columns(pl.col("date").replace(days).alias(_DAY))
        self._rows[kind].append(rows.with_columns(pl.lit(file).alias(_FILE)))

    def account(self, file: str, digest: str, num_rows: int, num_taken: int) -> None:
        self.extract.files[file] = (digest, num_rows)
        if num_rows > num_taken:
            self.extract.findings.add_file(NOT_NEEDED, file, rows=num_rows - num_taken)

    def finished(self) -> Extract:
        rows = {kind: pl.concat(parts) for kind, parts in self._rows.items()}
        if "measures" in rows:
            rows["measures"], rows["states"] = self._with_states(rows["measures"])
        if "diagnoses" in rows:
            rows["diagnoses"] = rows["diagnoses"].with_columns(code=pl.lit("patient"))
        typed = defaultdict(list, {kind: self._typed(kind, each) for kind, each in rows.items()})
        onsets = _onsets(typed)
        patients = [person for frame in typed["diagnoses"] for person in frame["source_id"]]
        is_other = pl.lit(self.has_diagnoses) & ~pl.col("source_id").is_in(patients)
        is_unnamed = pl.col("drug").is_null() & ~pl.col("source_id").is_in(onsets["source_id"].implode())
        onset = pl.col("source_id").replace_strict(
            onsets["source_id"], onsets["onset"], default=None, return_dtype=pl.Float64
        )
        self.extract.frames = [
            *(frame.with_columns(cohort=pl.when(is_other).then(pl.lit("other"))) for frame in typed["people"]),
            *self._earliest(typed["diagnoses"], "diagnosis"),
            *self._earliest(typed["procedures"], "dbs"),
            *typed["deaths"],
            *self._without(typed["encounters"], pl.col("time") < onset, TOO_EARLY),
            *self._without(typed["prescriptions"], is_unnamed, UNNAMED),
            *typed["measures"],
            *typed["states"],
        ]
        return self.extract

    def _typed(self, kind: str, rows: pl.DataFrame) -> list[pl.DataFrame]:
        typed = []
        for (file,), own in rows.partition_by(_FILE, as_dict=True, include_key=False).items():
            frames = typed_rows(own, file, self._tables[kind], self.extract.mapping, self.extract.findings)
            if kind == "prescriptions":
                endings = own.select("ending", line=LINE).unique("line")
                orders = pl.concat(frames, how="diagonal_relaxed")
                frames = [orders.join(endings, "line", how="left", maintain_order="left")]
            typed += frames
        return merged(typed)

    def _earliest(self, frames: list[pl.DataFrame], role: str) -> list[pl.DataFrame]:
        is_later = pl.col(role) > pl.col(role).min().over("source_id")
        return self._without([pl.concat(frames)] if frames else [], is_later, LATER)

    def _without(self, frames: list[pl.DataFrame], test: pl.Expr, finding: Finding) -> list[pl.DataFrame]:
        for frame in frames:
            self.extract.findings.add(finding, frame.filter(test))
        return [frame.remove(test) for frame in frames]

    def _with_states(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The scores and the records of state. A score takes the one state of its record, moment or day."""
        is_state = pl.col("code").is_in(self._state_codes)
        said = pl.col("value").filter(is_state)
        only_state = pl.when(said.n_unique() == 1).then(said.first())
        nearest = (only_state.over(*keys) for keys in ((_FILE, LINE), ("person", _DAY, "moment"), ("person", _DAY)))
        is_unmapped = ~is_state & ~pl.col("code").is_in(list(self._concepts))
        for file in rows.filter(is_unmapped)[_FILE].unique():
            self.extract.findings.add_file(WHICH_UPDRS, file)
        # Sites spell "points" in many ways, so only a physical unit is checked.
        units = {code: self.extract.mapping.dictionary[name].unit or "" for code, name in self._concepts.items()}
        unit = pl.col("code").replace_strict(units, default="")
        scores = rows.with_columns(
            state=pl.coalesce(pl.col("state").replace("", None), *nearest, pl.lit("")),
            unit=pl.when(unit.is_in(["", "%"])).then(unit).otherwise("unit"),
        )
        return scores.filter(~is_state), rows.filter(is_state).with_columns(state="value")


def _finder(entries: Iterable[str]) -> Callable[[str], tuple[int, str] | None]:
    """A search for the first of `entries` that a code matches, with its rank."""
    ranked = list(enumerate(entries))
    exact = {entry.casefold(): (rank, entry) for rank, entry in reversed(ranked)}
    patterns = [(rank, entry) for rank, entry in ranked if "*" in entry or "?" in entry]

    @cache
    def find(code: str) -> tuple[int, str] | None:
        wild = (pattern for pattern in patterns if code and matches(code, [pattern[1]]))
        return exact.get(code.casefold()) or next(wild, None)

    return find


def _onsets(typed: dict[str, list[pl.DataFrame]]) -> pl.DataFrame:
    """When each person first has a diagnosis, a score or a drug of Parkinson's."""
    named = [frame.drop_nulls("drug") for frame in typed["prescriptions"]]
    dated = {"diagnosis": typed["diagnoses"], "time": typed["measures"] + typed["states"], "start": named}
    parts = [frame.select("source_id", onset=role) for role, frames in dated.items() for frame in frames]
    rows = pl.concat([pl.DataFrame(schema={"source_id": pl.String, "onset": pl.Float64}), *parts])
    return rows.group_by("source_id").agg(pl.col("onset").fill_nan(None).min())
