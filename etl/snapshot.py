"""Reading a snapshot: an immutable DuckDB file, of which the workspace's `current` names one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import duckdb
import polars as pl

from nigra.errors import InputError
from nigra.workspace import Workspace

FORMAT = 1
POINTER = "current"


def connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    """An in-memory DuckDB that downloads nothing and spills only into the private folder `scratch`."""
    config = {"autoinstall_known_extensions": False, "temp_directory": str(scratch / ".spill")}
    return duckdb.connect(config=config)  # type: ignore[arg-type]


def attach(connection: duckdb.DuckDBPyConnection, path: Path, name: str, options: str = "READ_ONLY") -> None:
    literal = str(path).replace("'", "''")
    connection.execute(f"ATTACH '{literal}' AS {name} (TYPE duckdb, {options})")


@dataclass(frozen=True)
class Snapshot:
    path: Path

    @classmethod
    def latest(cls, workspace: Workspace) -> Self | None:
        """The current snapshot, if anything has been ingested."""
        pointer = workspace.root / "snapshots" / POINTER
        return cls(pointer.with_name(pointer.read_text(encoding="utf-8").strip())) if pointer.exists() else None

    @classmethod
    def current(cls, workspace: Workspace) -> Self:
        if snapshot := cls.latest(workspace):
            return snapshot
        raise InputError(f"The workspace {workspace.root} has no data yet; run nigra ingest first.")

    def sibling(self, name: str) -> Snapshot:
        """Another snapshot of this workspace, by its id or its file's name."""
        path = self.path.with_stem(Path(name).stem or "none")
        if not path.exists():
            raise InputError(f"There is no snapshot {name}; their ids are the names of the files in {path.parent}.")
        return Snapshot(path)

    @property
    def id(self) -> str:
        return self.path.stem

    @property
    def synthetic(self) -> bool:
        return bool(self.query("SELECT synthetic FROM snapshot").item())

    @contextmanager
    def open(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with connect(self.path.parent) as connection:
            try:
                attach(connection, self.path, "warehouse")
                connection.execute("USE warehouse")
                is_newer = connection.execute("SELECT 1 FROM snapshot WHERE format > ?", [FORMAT]).fetchall()
            except duckdb.Error:
                raise InputError(
                    f"{self.path} is missing or damaged; name an earlier one in the file {POINTER}."
                ) from None
            if is_newer:
                raise InputError(f"{self.path} was written by a newer Nigra; upgrade to read it.")
            yield connection

    def query(self, sql: str, parameters: Sequence[object] | dict[str, object] = ()) -> pl.DataFrame:
        with self.open() as connection:
            return pl.DataFrame(connection.sql(sql, params=parameters))

    def ask(self, sql: str) -> pl.DataFrame:
        """The result of a user's query, which must only read."""
        with self.open() as connection:
            try:
                statements = connection.extract_statements(sql)
                if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                    raise InputError("A snapshot is read-only; give one SELECT, DESCRIBE or SHOW statement.")
                result = connection.sql(statements[0])
                # Lists, intervals and the like have no form in CSV but DuckDB's own text.
                plain = ("boolean", "date", "double", "float", "varchar", "decimal")
                columns = (
                    f"#{at}" if kind.id in plain or kind.id.endswith(("int", "integer")) else f"CAST(#{at} AS VARCHAR)"
                    for at, kind in enumerate(result.types, 1)
                )
                names = (name.replace('"', '""') for name in result.columns)
                named = (f'{column} AS "{name}"' for column, name in zip(columns, names, strict=True))
                return pl.DataFrame(result.project(", ".join(named)))
            except duckdb.Error as error:
                raise InputError(f"The query failed: {' '.join(str(error).split('LINE ')[0].split())}") from None
