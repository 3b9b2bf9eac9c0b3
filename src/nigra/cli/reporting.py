"""Commands that write reports and plan trials."""

import typer

from nigra.cli.common import WorkspaceOption, open_workspace
from nigra.errors import InputError


def report(context: typer.Context, workspace: WorkspaceOption = None) -> None:
    """Write an HTML report of the current snapshot and the champion models."""
    from nigra.serving.report import write_report

    print(write_report(open_workspace(context, workspace)))


def trial(context: typer.Context, workspace: WorkspaceOption = None) -> None:
    """Plan a trial."""
    raise InputError("The trial planner is not built yet.")
