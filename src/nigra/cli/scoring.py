"""Commands that score visits: from files, or over HTTP."""

import gc
import logging
import socket
import tempfile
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
from nigra.serving.families import FAMILIES, PUBLISHED

HostOption = Annotated[str, typer.Option(help="The address to listen on.")]


def score(
    context: typer.Context,
    paths: PathsArgument,
    out: Annotated[Path, typer.Option(help="The file of scores, ending in .csv or .parquet.")],
    model: Annotated[str | None, typer.Option(help=f"{', '.join(FAMILIES)} or {PUBLISHED}, in place of all.")] = None,
    harmonised: Annotated[
        bool, typer.Option("--harmonised", help="The path is one CSV, Parquet or JSON file of harmonised visits.")
    ] = False,
    mapping: MappingOption = None,
    name: NameOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Score visits with the champion models, one row a visit."""
    from nigra.etl.emr.draft import drafting
    from nigra.etl.ingest import load_mapping
    from nigra.etl.output import check_destination, write_table
    from nigra.etl.read.files import find_files
    from nigra.flows.cluster import on_cluster
    from nigra.serving.registry import Registry
    from nigra.serving.scoring import score, score_harmonised

    check_destination(out)
    if out.resolve() in (path.resolve() for path in paths):
        raise InputError(f"{out} is one of the files to score; name another with --out.")
    if harmonised and (len(paths) > 1 or not paths[0].is_file() or mapping or name):
        raise InputError("--harmonised takes one file that exists, and no --mapping or --name.")
    files = [] if harmonised else find_files(paths)
    registry = Registry(open_workspace(context, workspace))
    with on_cluster(registry.workspace), drafting(registry.workspace, files, given := load_mapping(mapping)):
        if harmonised:
            scores = score_harmonised(registry, paths[0], model)
        else:
            scores = score(registry, files, given, name, model)
    write_table(scores.slices(), out)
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
    """Serve the champion models over HTTP. Every request but a health check needs the token."""
    import uvicorn

    from nigra.serving.endpoint import create_app

    folder = open_workspace(context, workspace)
    tempfile.tempdir = str(folder.folder("scratch"))  # where a large upload waits to be read
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it quotes the bytes of a malformed upload
    app = create_app(folder, allow_host or [])
    gc.freeze()  # or each large JSON body would have the collector go through every loaded library, time after time
    listener = listen(host, port)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a short reply waits 40 ms for its second half
    token = "the configured one" if folder.settings.token else f"in {folder.root / 'token'}"
    say(f"Serving on http://{host}:{listener.getsockname()[1]}; the token is {token}.")
    uvicorn.Server(
        uvicorn.Config(app, log_level="warning", access_log=False, server_header=False, timeout_keep_alive=75)
    ).run([listener])
