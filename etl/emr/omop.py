"""OMOP's tables as records. Codes are looked up first, so that only the rows that matter are fetched."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from nigra.etl.emr.drug_names import best_name
from nigra.etl.emr.flat import LINE, with_blanks
from nigra.etl.emr.records import Records
from nigra.etl.findings import Finding
from nigra.etl.read.extract import Extract
from nigra.etl.read.numbers import decimal_mark, read_number
from nigra.schemas.mapping import Mapping
from nigra.schemas.sources.omop import ADMINISTERED, CDM, EQUALS, SEXES

NO_CONCEPT = Finding("doubtful", "unknown_concept", "has concepts that the vocabulary lacks, so rows may be missed")

_KINDS = {
    "condition_occurrence": "diagnoses",
    "procedure_occurrence": "procedures",
    "measurement": "measures",
    "observation": "measures",
    "drug_exposure": "prescriptions",
}


class Store(Protocol):
    """One file of a CDM table, or the table in a database. All cells come as text."""

    @property
    def name(self) -> str: ...
    @property
    def table(self) -> str: ...
    @property
    def num_rows(self) -> int: ...

    def distinct(self, columns: Sequence[str]) -> pl.DataFrame:
        """The combinations that occur in those of `columns` that it has."""

    def rows(self, any_of: dict[str, list[str]] | None = None) -> pl.DataFrame:
        """Its rows with their lines: all, or those in which some column has one of the values listed for it."""


@dataclass
class _Vocabulary:
    """The name and code of each concept that is in use."""

    names: dict[str, str]
    codes: dict[str, str]

    def codes_of(self, standard: str, source: str, own: str) -> list[str]:
        ids = [concept for concept in (standard, source) if concept not in ("", "0")]
        return [own, *(f"concept:{concept}" for concept in ids), *(self.codes.get(concept, "") for concept in ids)]

    def drug(self, standard: str, source: str, own: str) -> str | None:
        return best_name(self.names.get(standard, ""), self.names.get(source, ""), own)


def read_omop(stores: Sequence[Store], records: Records) -> Extract:
    """Read `stores` into `records`."""
    events = [store for store in stores if store.table in _KINDS]
    coded = {store.name: _distinct(store, CDM[store.table].codes) for store in events}
    ids = {concept for codes in coded.values() for column in codes.columns[:2] for concept in codes[column]}
    for store in events:
        if _KINDS[store.table] == "measures":
            ids.update(_distinct(store, ["value_as_concept_id"]).to_series())
    vocabulary = _vocabulary([store for store in stores if store.table == "concept"], ids - {"", "0"}, records)
    for store in stores:
        if store.table in _KINDS:
            _read_events(store, coded[store.name], vocabulary, records)
        elif store.table != "concept":
            rows = _tidy(store.rows(), CDM[store.table].columns)
            _account(store, rows, records)
            if store.table == "person":
                records.add("people", store.name, _people(rows))
            else:
                dated = rows.select(LINE, person="person_id", date=CDM[store.table].keys[1])
                records.add("deaths" if store.table == "death" else "encounters", store.name, dated)
    return records.finished()


def _tidy(rows: pl.DataFrame, columns: Iterable[str]) -> pl.DataFrame:
    """Exports write an empty cell as NULL, and a column of whole numbers with gaps as 8507.0."""
    columns = list(columns)
    rows = with_blanks(rows, columns).with_columns(pl.col(columns).str.replace(r"^(?i:null|nan?|nat|n/a|\\N)$", ""))
    whole = [name for name in columns if name.endswith(("_id", "_of_birth"))]
    return rows.with_columns(pl.col(whole).str.replace(r"[.,]0+$", ""))


def _distinct(store: Store, columns: Sequence[str]) -> pl.DataFrame:
    return _tidy(store.distinct(columns), columns).select(columns).unique()


def _account(store: Store, taken: pl.DataFrame, records: Records) -> None:
    digest = hashlib.sha256(taken.write_csv().encode()).hexdigest()
    records.account(store.name, digest, store.num_rows, taken.height)


def _vocabulary(stores: Sequence[Store], ids: set[str], records: Records) -> _Vocabulary:
    vocabulary = _Vocabulary({}, {})
    for store in stores:
        rows = _tidy(store.rows({"concept_id": sorted(ids)}), CDM["concept"].columns)
        _account(store, rows, records)
        vocabulary.names.update(rows.select("concept_id", "concept_name").iter_rows())
        vocabulary.codes.update(rows.select("concept_id", "concept_code").iter_rows())
    return vocabulary


def _read_events(store: Store, coded: pl.DataFrame, vocabulary: _Vocabulary, records: Records) -> None:
    kind, table = _KINDS[store.table], CDM[store.table]
    meaning: Callable[..., str | None] = vocabulary.drug
    if kind != "prescriptions":
        meaning = lambda *codes: records.entry(kind, vocabulary.codes_of(*codes)) or None  # noqa: E731
    wanted = coded.with_columns(code=pl.Series([meaning(*codes) for codes in coded.iter_rows()], dtype=pl.String))
    wanted = wanted.drop_nulls("code")
    standard, _, own = table.codes
    if kind in ("measures", "prescriptions") and set(coded[standard]) - vocabulary.names.keys() - {"", "0"}:
        records.extract.findings.add_file(NO_CONCEPT, store.name)
    # Unmapped rows are a hospital's commonest kind, so where they have a code of their own, they are fetched by that.
    is_unmapped = pl.col(standard).is_in(["", "0"]) & (pl.col(own) != "")
    any_of = {standard: wanted.filter(~is_unmapped)[standard], own: wanted.filter(is_unmapped)[own]}
    rows = _tidy(store.rows({name: sorted(set(values)) for name, values in any_of.items()}), table.columns)
    rows = rows.join(wanted, table.codes, maintain_order="left").rename({"person_id": "person", table.keys[1]: "date"})
    if kind == "measures":
        rows = _measures(rows, store.table, vocabulary)
    elif kind == "prescriptions":
        rows = _prescriptions(rows, store.name, records.extract.mapping)
    records.has_diagnoses |= kind == "diagnoses" and store.num_rows > 0
    _account(store, rows, records)
    records.add(kind, store.name, rows)


def _filled(column: str) -> pl.Expr:
    return pl.col(column).replace("", None)


def _people(rows: pl.DataFrame) -> pl.DataFrame:
    year, month, day = (_filled(f"{part}_of_birth").replace("0", None) for part in ("year", "month", "day"))
    birth = pl.coalesce(year + "-" + month + "-" + day, year + "-" + month, year)
    sex = pl.col("gender_concept_id").replace_strict(SEXES, default="")
    return rows.select(LINE, person="person_id", sex=sex, birth=birth)


def _measures(rows: pl.DataFrame, table: str, vocabulary: _Vocabulary) -> pl.DataFrame:
    rows = with_blanks(rows, ["value_as_string", "operator_concept_id", "qualifier_source_value"])
    answer = pl.col("value_as_concept_id").replace_strict(vocabulary.names, default=None, return_dtype=pl.String)
    value = pl.coalesce(*map(_filled, ("value_as_number", "value_as_string", "value_source_value")), answer)
    is_state = pl.col("qualifier_source_value").str.to_lowercase().is_in(["on", "off", "untreated"])
    return rows.with_columns(
        value=pl.when(pl.col("operator_concept_id").is_in(EQUALS)).then(value).otherwise("<" + value),
        moment=f"{table}_datetime",
        unit="unit_source_value",
        state=pl.when(is_state).then("qualifier_source_value"),
    ).drop_nulls("value")


def _prescriptions(rows: pl.DataFrame, file: str, mapping: Mapping) -> pl.DataFrame:
    texts = {*rows["quantity"], *rows["days_supply"]}
    mark = mapping.decimal or decimal_mark(texts)
    numbers = {text: read_number(text, mark, f"Column quantity of {file}") for text in texts}
    # 0 is how many sites write "not recorded".
    positive = {text: f"{number:g}" for text, number in numbers.items() if isinstance(number, float) and number > 0}
    quantity, days = (
        pl.col(name).replace_strict(positive, default=None, return_dtype=pl.String)
        for name in ("quantity", "days_supply")
    )
    supply = "quantity " + quantity + " for " + days + " days"
    stop = pl.coalesce(_filled("verbatim_end_date"), _filled("drug_exposure_end_date"))
    # The end date is required, so a site that has none copies the start.
    is_made_up = (stop == pl.col("date")) & _filled("verbatim_end_date").is_null() & days.ne_missing("1")
    is_endless = stop.is_null() | (is_made_up & ~pl.col("drug_type_concept_id").is_in(ADMINISTERED))
    return rows.with_columns(
        drug="code",
        directions=pl.concat_str(_filled("sig"), supply, separator="; ", ignore_nulls=True),
        start="date",
        stop=pl.when(~is_endless).then(stop),
        ending=pl.when(is_endless).then(pl.lit("unknown")).otherwise(pl.lit("supply")),
    )
