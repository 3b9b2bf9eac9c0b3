"""Commands that train models and manage their versions."""

import tomllib
from typing import Annotated, Any, Literal

import typer

from nigra.cli.common import (
    WorkspaceOption,
    open_workspace,
    say,
    show,
)
from nigra.errors import ConvergenceError
from nigra.serving.families import FAMILIES


def _setting(text: str) -> tuple[str, Any]:
    key, separator, value = text.partition("=")
    if not separator:
        raise typer.BadParameter("write a setting as NAME=VALUE", param_hint="--set")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), None if value == "none" else value


def train(
    context: typer.Context,
    model: Annotated[Literal["ltjmm", "hmm", "irt-led", "forecaster", "all"], typer.Argument(help="Which model.")],
    source: Annotated[str | None, typer.Option(help="The source to train on, in place of the best one.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting of the model, as in nigra.toml.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Fit a model, register it in MLflow and write its report. If it converged, it becomes the champion."""
    overrides = dict(map(_setting, settings or [])) | ({"source": source} if source else {})
    from nigra.serving.report import write_report
    from nigra.serving.training import train

    folder = open_workspace(context, workspace)
    outcomes = train(folder, FAMILIES if model == "all" else [model], overrides)
    for version in outcomes:
        print(version)
        say(f"The report of {version} is {write_report(folder, version)}")
    if failed := [str(version) for version, converged in outcomes.items() if not converged]:
        raise ConvergenceError(f"{' and '.join(failed)} did not converge, so the champion is unchanged; see above.")


def models(context: typer.Context, workspace: WorkspaceOption = None) -> None:
    """List the registered models."""
    from nigra.serving.registry import Registry

    show(Registry(open_workspace(context, workspace)).versions())
