"""What the commands share: options, and printing results to standard output and messages to standard error."""

import os
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nigra.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from nigra.etl.tables import Harmonised
    from nigra.workspace import Workspace

WorkspaceOption = Annotated[
    Path | None, typer.Option("--workspace", help="The workspace's folder (NIGRA_WORKSPACE, or ./nigra-workspace).")
]
PathsArgument = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Folders, zips or files of raw extracts.")]
MappingOption = Annotated[Path | None, typer.Option(help="A mapping file, for tables that are not PPMI's.")]
NameOption = Annotated[str | None, typer.Option(help="The source's name, in place of the mapping's.")]

_ROWS_ON_A_TERMINAL = 200
_KINDS_SHOWN = 8


def open_workspace(context: typer.Context, folder: Path | None) -> Workspace:
    from nigra.workspace import Workspace

    return Workspace.create(folder or context.obj or Path(os.environ.get("NIGRA_WORKSPACE") or "nigra-workspace"))


def say(message: str) -> None:
    print(message, file=sys.stderr)


def show(table: pl.DataFrame) -> None:
    """A table on a terminal, CSV in a pipe."""
    from nigra.etl.output import as_csv

    if not sys.stdout.isatty():
        sys.stdout.write(as_csv(table))
        return
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (
        Column(Text(name), justify="right" if kind.is_numeric() else "left", overflow="fold")
        for name, kind in table.schema.items()
    )
    drawn = Table(*columns, box=box.SIMPLE_HEAD)
    for row in table.head(_ROWS_ON_A_TERMINAL).iter_rows():
        drawn.add_row(
            *(Text("" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell)) for cell in row)
        )
    Console().print(drawn)
    if table.height > _ROWS_ON_A_TERMINAL:
        say(f"The first {_ROWS_ON_A_TERMINAL} of {table.height:,} rows; send the output to a file for all of them.")


def say_account(source: Harmonised) -> None:
    """What became of a source's rows, and the commonest findings that deserve a look."""
    import polars as pl

    read, used, rejected, ignored = (
        source.files.select("rows_read", "rows_used", "rows_rejected", "rows_ignored").sum().row(0)
    )
    label = " (synthetic)" if source.synthetic else ""
    is_rejected = pl.col("severity") == "rejected"
    is_value = is_rejected & (pl.col("rows").filter(is_rejected).sum().over("file", "line") == 0)
    num_values = source.findings.filter(is_value).height
    values = f" Single values rejected: {num_values:,}." if num_values else ""
    say(
        f"{source.mapping.source}{label}: {read:,} rows read = "
        f"{used:,} used + {rejected:,} rejected + {ignored:,} ignored.{values}"
    )
    heading = pl.when(is_value).then(pl.lit("value rejected")).when(code="unknown_file").then(pl.lit("file not read"))
    notable = source.findings.with_columns(heading=heading.otherwise("severity")).filter(
        (pl.col("severity") != "ignored") | pl.col("code").is_in(["unknown_file", "older_copy"])
    )
    kinds = notable.group_by("heading", "code").agg(pl.len(), pl.col("file", "line", "message").first())
    for title, _, count, file, line, message in (
        kinds.sort("len", "code", descending=True).head(_KINDS_SHOWN).iter_rows()
    ):
        others = f" (and {count - 1:,} more)" if count > 1 else ""
        say(f"  {title}: {file}{f', line {line}' if line else ''}: {message}{others}")
    if kinds.height > _KINDS_SHOWN:
        say(f"  There are {kinds.height - _KINDS_SHOWN} more kinds of finding.")


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError, OverflowError:
        raise InputError(f"Port {port} of {host} is taken or not ours to use; choose another with --port.") from None
