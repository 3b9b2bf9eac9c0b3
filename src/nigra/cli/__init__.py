"""The `nigra` command. Each command imports what it needs as it runs, so that the quick ones start quickly."""

import gc
import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import nigra
from nigra.cli import data, extracting, modelling, reporting, running, scoring
from nigra.cli.common import say
from nigra.errors import safe_message

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

for command in (
    *(running.demo, data.init, data.synth, data.ingest, data.sql, extracting.export, extracting.diff, data.ledd),
    *(modelling.train, scoring.score, reporting.report, reporting.trial),
    *(scoring.serve, running.refresh, running.schedule, running.prune, running.ui),
):
    app.command()(command)
app.add_typer(modelling.models)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(nigra.__version__)
        raise typer.Exit


@app.callback()
def options(
    context: typer.Context,
    workspace: Annotated[Path | None, typer.Option(help="The workspace, which each command also takes.")] = None,
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """From raw Parkinson's cohort extracts to a validated warehouse, progression models and scores."""
    context.obj = workspace


def main() -> None:
    os.umask(0o077)  # whatever any library writes for us is private too
    gc.set_threshold(100_000)  # the default has every loaded library searched for cycles, time after time
    progress = logging.getLogger("nigra")
    progress.addHandler(logging.StreamHandler())
    progress.setLevel(logging.INFO)
    progress.propagate = False
    try:
        app()
    except Exception as error:
        if os.environ.get("NIGRA_DEBUG"):
            raise
        say(f"Error: {safe_message(error)}")
        sys.exit(1)
    finally:
        gc.freeze()  # and once more on the way out
