"""Commands that make, load and query data."""

import json
from pathlib import Path
from typing import Annotated

import typer

from nigra.cli.common import (
    MappingOption,
    NameOption,
    WorkspaceOption,
    open_workspace,
    say,
    say_account,
    show,
)
from nigra.schemas.drugs import Scheme


def init(context: typer.Context, workspace: WorkspaceOption = None) -> None:
    """Make a workspace with a commented nigra.toml."""
    print(open_workspace(context, workspace).settings_file)


def synth(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write ppmi/, pdbp/, emr/ and truth/.")],
    participants: Annotated[int, typer.Option(help="The size of the study; the clinic is a seventh of it.")] = 900,
    seed: int = 0,
    emr_forms: Annotated[
        bool, typer.Option("--emr-forms", help="Also write the clinic as OMOP, FHIR and REDCap.")
    ] = False,
) -> None:
    """Write a synthetic cohort as raw files in the real layouts."""
    from nigra.synth import write

    write(folder, participants, seed, emr_forms=emr_forms)
    say(f"Wrote a synthetic study of {participants:,} people, a smaller one, a clinic and their truth.")
    print(folder)


def ingest(
    context: typer.Context,
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Folders, zips or files, or the URL of an OMOP database.")
    ],
    mapping: MappingOption = None,
    name: NameOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Validate and harmonise extracts into a new snapshot, replacing their source and keeping the others."""
    from nigra.etl.ingest import ingest, load_mapping

    snapshot, sources = ingest(open_workspace(context, workspace), paths, load_mapping(mapping), name)
    for source in sources:
        say_account(source)
        say(
            f"  {source.participants.height:,} people, {source.visits.height:,} visits, "
            f"{len(source.by_concept):,} concepts."
        )
    print(snapshot.path)


def sql(
    context: typer.Context,
    query: Annotated[str, typer.Argument(help="One statement in DuckDB's SQL.")],
    workspace: WorkspaceOption = None,
) -> None:
    """Query the current snapshot: a table on a terminal, CSV in a pipe."""
    from nigra.etl.snapshot import Snapshot

    show(Snapshot.current(open_workspace(context, workspace)).ask(query))


def ledd(
    texts: Annotated[list[str], typer.Argument(metavar="TEXT...", help='Prescriptions, such as "Sinemet 25/100 tid".')],
    scheme: Annotated[Scheme, typer.Option(help="The table of factors.")] = "jost2023",
    as_json: Annotated[bool, typer.Option("--json", help="Print the result and its working as JSON.")] = False,
) -> None:
    """Work out the levodopa equivalent daily dose of one regimen."""
    from nigra.etl.ledd.regimen import regimen, working

    result = regimen(texts, scheme)
    print(json.dumps(result, indent=1) if as_json else "\n".join(working(result)))
