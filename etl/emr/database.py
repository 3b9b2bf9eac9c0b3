"""OMOP's tables in a live database. Nothing is written to it, and no message repeats its URL."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sql

from nigra.errors import InputError, UnavailableError
from nigra.etl.emr.flat import LINE
from nigra.etl.emr.omop import read_omop
from nigra.etl.emr.records import Records
from nigra.etl.read.extract import Extract
from nigra.etl.read.files import find_files
from nigra.schemas.mapping import Mapping
from nigra.schemas.sources.omop import CDM

CHUNK_ROWS = 50_000
_VALUES_A_QUERY = 900  # Oracle and SQL Server take few more


@dataclass(frozen=True)
class DatabaseStore:
    connection: sql.Connection
    table: str
    source: sql.Table

    @property
    def name(self) -> str:
        return self.table

    @cached_property
    def num_rows(self) -> int:
        return self.connection.execute(sql.select(sql.func.count()).select_from(self.source)).scalar_one()

    @cached_property
    def columns(self) -> dict[str, sql.Column[Any]]:
        return {column.name.lower(): column for column in self.source.columns}

    def distinct(self, columns: Sequence[str]) -> pl.DataFrame:
        query = self._select(columns)
        return self._fetch(query.distinct()) if query.selected_columns else pl.DataFrame()

    def rows(self, any_of: dict[str, list[str]] | None = None) -> pl.DataFrame:
        """An event's line is its id. People are only numbered, since a finding never names one."""
        key = f"{self.table}_id"
        query = self._select(list(dict.fromkeys([key, *CDM[self.table].columns])))
        tests = [sql.true()] if any_of is None else [sql.false(), *self._tests(any_of)]
        rows = pl.concat(self._fetch(query.where(test)) for test in tests).unique().sort(pl.all())
        ids = rows[key].cast(pl.Int64, strict=False) if key in rows.columns and self.table != "person" else None
        if ids is None or ids.has_nulls() or ids.is_duplicated().any():
            ids = pl.int_range(1, rows.height + 1, eager=True)
        return rows.with_columns(ids.alias(LINE))

    def _tests(self, any_of: dict[str, list[str]]) -> Iterator[sql.ColumnElement[bool]]:
        for name in any_of.keys() & self.columns.keys():
            column, texts = self.columns[name], any_of[name]
            if "" in texts:
                yield column.is_(None)
            is_number = isinstance(column.type, sql.Integer | sql.Numeric | sql.Float)
            values = [int(text) for text in texts if text.removeprefix("-").isdecimal()] if is_number else texts
            yield from (column.in_(batch) for batch in batched(values, _VALUES_A_QUERY, strict=False))

    def _select(self, names: Sequence[str]) -> sql.Select[*tuple[Any, ...]]:
        # Untyped, so that SQLAlchemy does not parse the cells: SQLite keeps whatever it was given.
        present = (name for name in names if name in self.columns)
        return sql.select(*(sql.type_coerce(self.columns[name], sql.types.NullType()).label(name) for name in present))

    def _fetch(self, query: sql.Select[*tuple[Any, ...]]) -> pl.DataFrame:
        result = self.connection.execute(query.execution_options(yield_per=CHUNK_ROWS))
        schema = dict.fromkeys(result.keys(), pl.String)
        chunks = (
            pl.DataFrame([[_text(cell) for cell in row] for row in chunk], schema, orient="row")
            for chunk in result.partitions()
        )
        return pl.concat([pl.DataFrame(schema=schema), *chunks])


def _text(cell: object) -> str:
    return "" if cell is None else str(cell)


def read_database(address: str, mapping: Mapping) -> Extract:
    """Read the database at a SQLAlchemy URL, whose `schema` and `vocabulary_schema` say where its tables are."""
    if mapping.layout != "omop":
        raise InputError('A database is read as OMOP; give a mapping with layout = "omop", or none.')
    records = Records(mapping)
    try:
        url = sql.make_url(address)
        schemas = {key: url.normalized_query.get(key, [None])[-1] for key in ("schema", "vocabulary_schema")}
        url = url.difference_update_query(schemas)
        if url.get_backend_name() == "sqlite":
            path = Path(url.database or "")
            if not path.is_file():
                raise InputError("The SQLite file does not exist; an absolute path starts with sqlite:////.")
            records.extract.synthetic = find_files([path])[0].synthetic
            url = url.set(database=path.resolve().as_uri(), query={"mode": "ro", "uri": "true"})
        engine = sql.create_engine(url, poolclass=sql.NullPool)
    except ImportError:
        raise InputError("This database's driver is not installed; for PostgreSQL, install nigra[postgres].") from None
    except InputError:
        raise
    except sql.exc.ArgumentError, ValueError:
        raise InputError("The database's URL cannot be read; write it as postgresql://user@host/name.") from None
    step = "opened; check the URL and the password, and that its server runs"
    try:
        with engine.connect() as connection:
            step = "read; check that it is a database, and that this user may read its tables"
            if engine.dialect.name == "postgresql":  # all tables as of one moment
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            return read_omop(list(_stores(connection, **schemas)), records)
    except sql.exc.SQLAlchemyError:
        raise UnavailableError(f"The database could not be {step}.") from None


def _stores(connection: sql.Connection, schema: str | None, vocabulary_schema: str | None) -> Iterator[DatabaseStore]:
    inspector = sql.inspect(connection)
    for name, table in CDM.items():
        home = vocabulary_schema or schema if name == "concept" else schema
        spelling = {each.lower(): each for each in inspector.get_table_names(home) + inspector.get_view_names(home)}
        if name in spelling:
            source = sql.Table(spelling[name], sql.MetaData(), schema=home, autoload_with=connection, resolve_fks=False)
            store = DatabaseStore(connection, name, source)
            if absent := [key for key in table.keys if key not in store.columns]:
                raise InputError(f"The table {name} has no column {absent[0]}, which OMOP requires; add it.")
            yield store
        elif name == "person":
            raise InputError("The database has no OMOP table person; name its schema by adding ?schema= to the URL.")
