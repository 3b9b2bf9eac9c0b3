"""Writing a snapshot: built aside from the last one and the new sources, then published in one step."""

import hashlib
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import polars as pl

import nigra
from nigra.errors import InputError, UnavailableError
from nigra.etl import stored
from nigra.etl.holdout import extended
from nigra.etl.snapshot import FORMAT, POINTER, Snapshot, attach, connect
from nigra.etl.tables import Harmonised
from nigra.schemas.concept import OwnConcept
from nigra.schemas.tables import TABLES
from nigra.workspace import Workspace, replacing

# DuckDB 2 otherwise writes files that 1.x clients cannot open.
_PORTABLE = "STORAGE_VERSION 'v1.4.0'"
_OF_PEOPLE = ("participants", "visits", "medications")

type Accept = Callable[[Snapshot | None, Snapshot], None]  # given the last snapshot and the draft, it may refuse


def publish(workspace: Workspace, sources: Sequence[Harmonised], accept: Accept | None = None) -> Snapshot:
    """Make a snapshot in which `sources` replace their namesakes. If nothing would change, keep the current one."""
    folder = workspace.folder("snapshots")
    with workspace.lock("snapshots"):
        previous = Snapshot.latest(workspace)
        marks = {source.synthetic for source in sources} | ({previous.synthetic} if previous else set())
        if len(marks) > 1:
            raise InputError("Synthetic and real data never share a workspace; name another with --workspace.")
        fingerprints = {_fingerprint(source) for source in sources}
        if previous and fingerprints <= set(previous.query("SELECT fingerprint FROM sources")["fingerprint"]):
            return previous
        for abandoned in folder.glob(".*.draft*"):
            abandoned.unlink()
        now = datetime.now(UTC).replace(tzinfo=None)
        digest = hashlib.sha256(" ".join([*sorted(fingerprints), previous.id if previous else ""]).encode())
        snapshot = Snapshot(folder / f"{now:%Y%m%dT%H%M%S}-{digest.hexdigest()[:8]}.duckdb")
        about = {"format": FORMAT, "id": snapshot.id, "created_utc": now, "synthetic": marks.pop()}
        about |= {"previous": previous.id if previous else None, "nigra": nigra.__version__}
        try:
            with replacing(snapshot.path) as draft:
                _build(draft, sources, previous, pl.DataFrame([about]).cast({"previous": pl.String}))
                if accept:
                    accept(previous, Snapshot(draft))
        except duckdb.IOException, duckdb.FatalException, duckdb.TransactionException, duckdb.OutOfMemoryException:
            raise UnavailableError(
                f"The snapshot could not be written in {folder}; free some disk or memory."
            ) from None
        with replacing(folder / POINTER) as draft:
            draft.write_text(snapshot.path.name, encoding="utf-8")
    return snapshot


def _fingerprint(source: Harmonised) -> str:
    inputs = [nigra.__version__, source.scheme, source.mapping.to_json(), source.files.write_csv()]
    unread = source.findings.filter(code="unknown_file")["file"]
    return hashlib.sha256("\n".join([*inputs, *unread]).encode()).hexdigest()


def _tables(source: Harmonised) -> dict[str, pl.DataFrame]:
    name, measured = source.mapping.source, source.by_concept
    concepts = [
        {"source": name, "concept": concept, **dict(entry), "own": concept in source.mapping.concepts}
        for concept, entry in source.mapping.dictionary.items()
        if concept in measured
    ]
    types = dict.fromkeys(["minimum", "maximum", "step"], pl.Float64) | dict.fromkeys(["in_state", "own"], pl.Boolean)
    columns = dict.fromkeys(["source", "concept", *OwnConcept.model_fields, "own"], pl.String) | types
    about = {"source": name, "scheme": source.scheme, "fingerprint": _fingerprint(source)}
    return {table: getattr(source, table) for table in TABLES} | {
        "concepts": pl.DataFrame(concepts, schema=columns),
        "sources": pl.DataFrame([about | {"mapping": source.mapping.to_json()}]),
    }


def _build(path: Path, sources: Sequence[Harmonised], previous: Snapshot | None, about: pl.DataFrame) -> None:
    with connect(path.parent) as connection:
        attach(connection, path, "draft", _PORTABLE)
        connection.execute("USE draft; CREATE SCHEMA copies; CREATE SCHEMA stored")
        holdout = None
        if previous:
            attach(connection, previous.path, "previous")
            holdout = pl.DataFrame(connection.sql("FROM previous.holdout"))
        _list_owners(connection, sources, has_previous=previous is not None)
        for source in sources:
            holdout = extended(holdout, source)
            for name, table in (tables := _tables(source)).items():
                connection.register("incoming", table)
                _add(connection, name, "incoming", source.mapping.source)
            stored.store(connection, source)
        if previous:
            _carry_over(connection, list(tables), replaced=[source.mapping.source for source in sources])
        stored.create_view(connection)
        for name, single in (("holdout", holdout), ("snapshot", about)):
            connection.register("incoming", single)
            connection.execute(f"CREATE TABLE {name} AS FROM incoming")
        for name, schema in TABLES.items():
            for column, entry in schema.columns.items():
                description = (entry.description or "").replace("'", "''")
                connection.execute(f"""COMMENT ON COLUMN {name}."{column}" IS '{description}'""")
        connection.execute("CHECKPOINT draft")


def _list_owners(connection: duckdb.DuckDBPyConnection, sources: Sequence[Harmonised], *, has_previous: bool) -> None:
    """Of the sources that have one person, the one that their id comes from counts, and the others are copies."""
    connection.register(
        "arriving", pl.concat(source.participants.select("source", "participant_id") for source in sources)
    )
    everyone = "FROM arriving"
    if has_previous:
        everyone += """ UNION ALL SELECT source, participant_id
            FROM (FROM previous.participants UNION ALL BY NAME FROM previous.copies.participants)
            WHERE NOT list_contains($replaced, source)"""
    connection.execute(
        f"""CREATE TEMP TABLE copied AS SELECT source AS copy_of, participant_id FROM ({everyone})
        QUALIFY row_number() OVER (
            PARTITION BY participant_id ORDER BY NOT starts_with(participant_id, source || ':'), source) > 1""",
        {"replaced": [source.mapping.source for source in sources]} if has_previous else {},
    )


def _add(connection: duckdb.DuckDBPyConnection, name: str, rows: str, source: str) -> None:
    """Add `rows` of `source` to the table `name`, or to its twin in `copies` for people whom another source has."""
    connection.execute(f"CREATE TABLE IF NOT EXISTS {name} AS FROM {rows} LIMIT 0")
    if name not in _OF_PEOPLE:
        connection.execute(f"INSERT INTO {name} BY NAME FROM {rows}")
        return
    connection.execute(f"CREATE TABLE IF NOT EXISTS copies.{name} AS SELECT '' AS copy_of, * FROM {name} LIMIT 0")
    theirs = f"(FROM copied WHERE copy_of = '{source}') USING (participant_id)"  # a source's name has no quotes
    if connection.sql("FROM copied WHERE copy_of = ? LIMIT 1", params=[source]).fetchall():
        connection.execute(f"INSERT INTO copies.{name} BY NAME FROM {rows} JOIN {theirs}")
        rows = f"{rows} ANTI JOIN {theirs}"
    connection.execute(f"INSERT INTO {name} BY NAME FROM {rows}")


def _carry_over(connection: duckdb.DuckDBPyConnection, names: list[str], replaced: list[str]) -> None:
    kept = connection.sql("SELECT source FROM previous.sources WHERE NOT list_contains(?, source)", params=[replaced])
    for (source,) in kept.fetchall():
        stored.carry_over(connection, source)
        for name in names:
            rows = f"(FROM previous.{name} WHERE source = '{source}')"
            if name in _OF_PEOPLE:
                rows = f"""(
                    FROM previous.{name} SEMI JOIN (FROM previous.participants WHERE source = '{source}')
                        USING (participant_id)
                    UNION ALL SELECT * EXCLUDE (copy_of) FROM previous.copies.{name} WHERE copy_of = '{source}')"""
            _add(connection, name, rows, source)
