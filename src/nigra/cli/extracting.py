"""Commands that take data out of the warehouse."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nigra.cli.common import WorkspaceOption, open_workspace, say, show
from nigra.errors import InputError


def export(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="The table, ending in .csv or .parquet.")] = Path("nigra-export.csv"),
    state: Annotated[
        Literal["off", "on", "unknown"], typer.Option(help="Which exam to take where there is no untreated one.")
    ] = "off",
    source: Annotated[str | None, typer.Option(help="One source, in place of all.")] = None,
    items: Annotated[bool, typer.Option("--items", help="Include single items as well as totals.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Write one row a visit for analysis, with a data dictionary beside it."""
    from nigra.etl.export import export
    from nigra.etl.output import check_destination, write_table
    from nigra.etl.snapshot import Snapshot

    check_destination(out)
    described = out.with_name(f"{out.stem}.dictionary.csv")
    table, dictionary = export(Snapshot.current(open_workspace(context, workspace)), state, source, with_items=items)
    write_table(table, out)
    write_table(dictionary, described)
    say(f"{table.height:,} visits, with untreated and {state.upper()} exams. The columns are described in {described}.")
    print(out)


def diff(
    context: typer.Context,
    old: Annotated[str | None, typer.Argument(help="A snapshot's id; by default the one before NEW.")] = None,
    new: Annotated[str | None, typer.Argument(help="A snapshot's id; by default the current one.")] = None,
    rows: Annotated[bool, typer.Option("--rows", help="List each row that differs, in place of counts.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Show what changed between two snapshots."""
    from nigra.etl.diff import diff
    from nigra.etl.snapshot import Snapshot

    current = Snapshot.current(open_workspace(context, workspace))
    later = current.sibling(new) if new else current
    if not (old := old or later.query("SELECT previous FROM snapshot").item()):
        raise InputError("There is only one snapshot; ingest a changed download, then compare.")
    earlier = current.sibling(old)
    say(f"From {earlier.id} to {later.id}{' (synthetic)' if later.synthetic else ''}:")
    show(diff(earlier, later, in_detail=rows))
