"""Commands that run a flow, or look after a workspace that runs them."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nigra.cli.common import MappingOption, NameOption, WorkspaceOption, listen, open_workspace, say
from nigra.errors import InputError

if TYPE_CHECKING:
    from nigra.serving.refreshing import Refresh
    from nigra.workspace import Workspace

InboxArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[PATH...]", help="Where downloads land, in place of the setting inbox."),
]
PrefectPortOption = Annotated[int, typer.Option(help="The port of the workspace's own Prefect server.")]


def demo(
    context: typer.Context,
    participants: Annotated[int, typer.Option(help="The size of the synthetic study.")] = 600,
    seed: int = 0,
    workspace: Annotated[Path | None, typer.Option(help="Its workspace, in place of ./nigra-demo.")] = None,
) -> None:
    """Do the whole job on a synthetic cohort, and print the path of its report."""
    from nigra.flows.runtime import prefect_server

    folder = open_workspace(context, workspace or context.obj or Path("nigra-demo"))
    say(f"Running the demo on synthetic data in {folder.root}. Starting Prefect.")
    with prefect_server(folder, flow="demo"):
        from nigra.flows.demo import demo

        print(demo(folder.root, participants, seed))


def _job(workspace: Workspace, paths: list[str] | None, mapping: Path | None, name: str | None) -> Refresh:
    from nigra.etl.ingest import is_url, load_mapping
    from nigra.serving.refreshing import Refresh

    if any(map(is_url, paths or [])):
        raise InputError("Prefect would store a database's URL and password; put it in the setting inbox instead.")
    load_mapping(mapping)  # so that a faulty one is refused now, and not in the night
    job = Refresh(workspace, [str(Path(path).absolute()) for path in paths or []], mapping and mapping.absolute(), name)
    if not job.inbox.places:
        raise InputError(f"Name the folder where downloads land, here or as inbox in {workspace.settings_file}.")
    if any(workspace.root.is_relative_to(Path(place).resolve()) for place in job.inbox.places):
        raise InputError("The workspace lies inside the inbox, so its own files would be read; keep the two apart.")
    return job


def refresh(
    context: typer.Context,
    paths: InboxArgument = None,
    mapping: MappingOption = None,
    name: NameOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Ingest what is new, retrain what that changes, score the new visits, and print the path of a report."""
    from nigra.flows.runtime import prefect_server
    from nigra.serving.refreshing import UNCHANGED

    job = _job(open_workspace(context, workspace), paths, mapping, name)
    if not job.is_due:
        say(UNCHANGED)
        return
    with prefect_server(job.workspace, flow="refresh"):
        from nigra.flows.refresh import refresh

        if report := refresh(job.workspace.root, list(job.paths), job.mapping, job.name):
            print(report)


def schedule(
    context: typer.Context,
    paths: InboxArgument = None,
    cron: Annotated[str, typer.Option(help="Minute, hour, day, month and weekday.")] = "0 2 * * *",
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/London; by default this machine's.")] = None,
    mapping: MappingOption = None,
    name: NameOption = None,
    port: PrefectPortOption = 4200,
    workspace: WorkspaceOption = None,
) -> None:
    """Refresh on a schedule until stopped. It starts a Prefect server unless one is configured."""
    from nigra.flows.runtime import prefect_server
    from nigra.flows.schedule import next_time, serve

    job, zone = _job(open_workspace(context, workspace), paths, mapping, name), str(next_time(cron, timezone).tzinfo)
    job.inbox.filled()  # so that a mistyped path is refused now
    os.environ |= {"PREFECT_LOGGING_LEVEL": "ERROR", "PREFECT_LOGGING_EXTRA_LOGGERS": "nigra"}
    with prefect_server(job.workspace, lambda: listen("127.0.0.1", port), shared=False, flow="refresh") as url:
        say(f"The next refresh is at {next_time(cron, zone):%Y-%m-%d %H:%M} ({zone}). {_where(job.workspace, url)}")
        serve(job.workspace.root, list(job.paths), job.mapping, job.name, cron, zone)


def _where(workspace: Workspace, url: str) -> str:
    if workspace.settings.prefect_url:
        return "Its runs are on the Prefect server that prefect_url names."
    return f"Prefect's UI is at {url.removesuffix('/api')}; its password is nigra: and then the workspace's token."


def prune(
    context: typer.Context,
    keep: Annotated[int, typer.Option(min=1, help="How many of the newest to keep.")] = 3,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List them, and delete nothing.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Delete old snapshots, but never one that a registered model was trained on."""
    from nigra.serving.pruning import prune

    unwanted = prune(open_workspace(context, workspace), keep, dry_run=dry_run)
    say(f"Snapshots {'to delete' if dry_run else 'deleted'}: {len(unwanted)}.")
    for snapshot in unwanted:
        print(snapshot.id)


def ui(
    context: typer.Context,
    port: Annotated[int, typer.Option(help="The port of MLflow's UI.")] = 5000,
    prefect_port: PrefectPortOption = 4200,
    workspace: WorkspaceOption = None,
) -> None:
    """Show the models in MLflow's UI and the flows' runs in Prefect's, on loopback only."""
    from nigra.flows.runtime import prefect_server
    from nigra.serving.registry import Registry
    from nigra.serving.tracking import EXPERIMENT, tracking_uri

    folder = open_workspace(context, workspace)
    if folder.settings.mlflow_uri:
        raise InputError("This workspace logs to the MLflow server that mlflow_uri names; open that one.")
    listen("127.0.0.1", port).close()
    experiment = Registry(folder).client.get_experiment_by_name(EXPERIMENT)  # the store is made or moved first
    runs = f"#/experiments/{experiment and experiment.experiment_id}/runs?workflowType=machine_learning"
    options = ["--backend-store-uri", tracking_uri(folder), "--host", "127.0.0.1", "--port", str(port)]
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", "--workers", "1", *options]
    with prefect_server(folder, lambda: listen("127.0.0.1", prefect_port)) as url:
        say(f"MLflow will show the runs at http://127.0.0.1:{port}/{runs}\n{_where(folder, url)}")
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(ending, signal.default_int_handler)
        os.environ.setdefault("PYTHONWARNINGS", "ignore")  # MLflow's are for its own developers
        with subprocess.Popen(command, cwd=folder.folder("mlflow"), start_new_session=True) as server:
            try:
                raise typer.Exit(min(abs(server.wait()), 1))
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(server.pid, signal.SIGTERM)
