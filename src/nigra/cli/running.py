"""Commands that run a flow or a server."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from nigra.cli.common import WorkspaceOption, listen, open_workspace, say
from nigra.errors import InputError


def demo(
    context: typer.Context,
    participants: Annotated[int, typer.Option(help="The size of the synthetic study.")] = 600,
    seed: int = 0,
    workspace: Annotated[Path | None, typer.Option(help="Its workspace, in place of ./nigra-demo.")] = None,
) -> None:
    """Do the whole job on a synthetic cohort, and print the path of its report."""
    from nigra.flows.runtime import use_prefect

    folder = open_workspace(context, workspace or context.obj or Path("nigra-demo"))
    say(f"Running the demo on synthetic data in {folder.root}. Starting Prefect.")
    use_prefect(folder)
    from nigra.flows.demo import demo

    print(demo(folder.root, participants, seed))


def ui(
    context: typer.Context,
    port: int = 5000,
    workspace: WorkspaceOption = None,
) -> None:
    """Show the runs and models in MLflow's UI, on loopback only, since it has no login."""
    from nigra.serving.registry import Registry
    from nigra.serving.tracking import tracking_uri

    folder = open_workspace(context, workspace)
    if folder.settings.mlflow_uri:
        raise InputError("This workspace logs to the MLflow server that mlflow_uri names; open that one.")
    listen("127.0.0.1", port).close()
    Registry(folder).champions()  # makes or moves the store before MLflow opens it
    say(f"MLflow's UI will be at http://127.0.0.1:{port}")
    options = [
        "--backend-store-uri",
        tracking_uri(folder),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    os.chdir(folder.folder("mlflow"))
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", *options])
