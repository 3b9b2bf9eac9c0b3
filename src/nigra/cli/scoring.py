"""Commands that score visits: from files, or over HTTP."""

from pathlib import Path
from typing import Annotated

import typer

from nigra.cli.common import (
    MappingOption,
    NameOption,
    PathsArgument,
    WorkspaceOption,
    listen,
    open_workspace,
    say,
    say_account,
)
from nigra.errors import InputError

HostOption = Annotated[str, typer.Option(help="The address to listen on.")]


def score(
    context: typer.Context,
    paths: PathsArgument,
    out: Annotated[Path, typer.Option(help="The file of scores, ending in .csv or .parquet.")],
    model: Annotated[
        str | None, typer.Option(help="ltjmm, hmm, irt-led or irt-led-published, in place of all.")
    ] = None,
    mapping: MappingOption = None,
    name: NameOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Score raw visits with the champion models, one row a visit."""
    from nigra.etl.ingest import load_mapping
    from nigra.etl.output import check_destination, write_table
    from nigra.etl.read.files import find_files
    from nigra.serving.registry import Registry
    from nigra.serving.scoring import score

    check_destination(out)
    if out.resolve() in (path.resolve() for path in paths):
        raise InputError(f"{out} is one of the files to score; name another with --out.")
    files = find_files(paths)
    scores = score(Registry(open_workspace(context, workspace)), files, load_mapping(mapping), name, model)
    write_table(scores.table, out)
    for source in scores.sources:
        say_account(source)
    for line in scores.tally():
        say(line)
    print(out)


def serve(
    context: typer.Context,
    host: HostOption = "127.0.0.1",
    port: int = 8000,
    allow_host: Annotated[list[str] | None, typer.Option(help="A host name that clients use, beside loopback.")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Serve the champion models over HTTP. Every request but /ping needs the token."""
    import uvicorn

    from nigra.serving.endpoint import create_app

    folder = open_workspace(context, workspace)
    app = create_app(folder, allow_host or [])
    listener = listen(host, port)
    token = "the configured one" if folder.settings.token else f"in {folder.root / 'token'}"
    say(f"Serving on http://{host}:{listener.getsockname()[1]}; the token is {token}.")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", server_header=False)).run([listener])
