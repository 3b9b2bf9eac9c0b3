"""How a snapshot keeps observations: as numbers, in tables of each source's own, under the view `observations`.

That is several times quicker to write, and much smaller, than one table with the ids and names in every row.
"""

import zlib
from collections.abc import Iterator
from itertools import batched

import duckdb
import polars as pl

from nigra.etl.tables import Harmonised
from nigra.schemas.vocabulary import MED_STATES

_PARTS = ("values", "visits", "concepts", "files")
_ROWS_AT_ONCE = 4_000_000


def _table(source: str, part: str) -> str:
    # SQL's names ignore letter case, and ours do not.
    return f'stored."{source}_{zlib.crc32(source.encode()):08x}_{part}"'


def _batches(source: Harmonised) -> Iterator[pl.DataFrame]:
    state, place = pl.col("med_state").to_physical(), pl.col("file", "line").to_physical().cast(pl.UInt32)
    queries = (
        rows.select("visit", state, "value", place, concept=pl.lit(number, pl.Int16))
        for number, rows in enumerate(source.by_concept.values())
    )
    for batch in batched(queries, _ROWS_AT_ONCE // (source.visits.height + 1) + 1, strict=False):
        yield pl.concat(batch).collect(engine="in-memory")  # streaming has a high fixed cost a query


def store(connection: duckdb.DuckDBPyConnection, source: Harmonised) -> None:
    name = source.mapping.source
    first = next(iter(source.by_concept.values()), None)
    files = first.collect_schema()["file"].categories if first is not None else []  # type: ignore[attr-defined]
    lookups = {
        "visits": source.visits.select("visit_id", "participant_id"),
        "concepts": pl.DataFrame({"name": list(source.by_concept)}, {"name": pl.String}),
        "files": pl.DataFrame({"name": files}, {"name": pl.String}),
    }
    for part, table in lookups.items():
        connection.register("incoming", table.with_row_index("number"))
        connection.execute(f"CREATE TABLE {_table(name, part)} AS FROM incoming")
    columns = "visit UINTEGER, concept SMALLINT, med_state SMALLINT, value DOUBLE, file UINTEGER, line UINTEGER"
    connection.execute(f"CREATE TABLE {_table(name, 'values')} ({columns})")
    for batch in _batches(source):
        connection.register("incoming", batch)
        connection.execute(f"INSERT INTO {_table(name, 'values')} BY NAME FROM incoming")


def carry_over(connection: duckdb.DuckDBPyConnection, source: str) -> None:
    """Copy a source's observations from the snapshot that is attached as `previous`."""
    for part in _PARTS:
        connection.execute(f"CREATE TABLE {_table(source, part)} AS FROM previous.{_table(source, part)}")


def create_view(connection: duckdb.DuckDBPyConnection) -> None:
    """Each source's observations of the people whom `participants` takes from it."""
    selects = (
        f"""SELECT visit_id, participant_id, concepts.name AS concept, {list(MED_STATES)}[med_state + 1] AS med_state,
            value, files.name AS file, line::BIGINT AS line
        FROM {_table(source, "values")} AS observed
        JOIN (
            FROM {_table(source, "visits")} SEMI JOIN (FROM participants WHERE source = '{source}')
            USING (participant_id)) AS visits ON visits.number = observed.visit
        JOIN {_table(source, "concepts")} AS concepts ON concepts.number = observed.concept
        JOIN {_table(source, "files")} AS files ON files.number = observed.file"""
        for (source,) in connection.sql("SELECT source FROM sources ORDER BY source").fetchall()
    )
    connection.execute(f"CREATE VIEW observations AS {' UNION ALL '.join(selects)}")
