"""Commands that train models and manage their versions."""

import sys
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from nigra.cli.common import (
    WorkspaceOption,
    open_workspace,
    say,
    show,
)
from nigra.errors import NigraError
from nigra.serving.families import FAMILIES, Family

if TYPE_CHECKING:
    from nigra.serving.registry import Registry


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
    """Fit a model, test its forecasts, register it and write its report. If it passes the gates, it is the champion."""
    overrides = dict(map(_setting, settings or [])) | ({"source": source} if source else {})
    from nigra.flows.cluster import on_cluster
    from nigra.serving.report import write_report
    from nigra.serving.training import train

    folder = open_workspace(context, workspace)
    with on_cluster(folder):
        verdicts = train(folder, FAMILIES if model == "all" else [model], overrides)
    for version in verdicts:
        print(version)
        say(f"The report of {version} is {write_report(folder, version)}")
    if refused := [str(version) for version, verdict in verdicts.items() if not verdict.promoted]:
        raise NigraError(f"The gates refused {' and '.join(refused)}, so the champion is unchanged; see above for why.")


models = typer.Typer(name="models")
VersionArgument = Annotated[str, typer.Argument(help="A version, such as ltjmm/2, or a model's name for its champion.")]


def _registry(context: typer.Context, folder: Path | None) -> Registry:
    from nigra.serving.registry import Registry

    return Registry(open_workspace(context, folder))


@models.callback(invoke_without_command=True)
def versions(context: typer.Context, workspace: WorkspaceOption = None) -> None:
    """List, compare, promote and roll back the registered models."""
    context.obj = workspace or context.obj
    if context.invoked_subcommand is None:
        list_versions(context)


@models.command("list")
def list_versions(context: typer.Context, workspace: WorkspaceOption = None) -> None:
    """List every version, with its forecasts' scores and the gates' verdict."""
    table = _registry(context, workspace).versions()
    if not sys.stdout.isatty():
        show(table)
        return
    scores = {name: name.removeprefix("forecast_") for name in table.columns}
    show(table.drop("converged", "snapshot", "synthetic", "reason").rename(scores, strict=False))
    for model, number, reason in table.filter(verdict="refused").select("model", "version", "reason").rows():
        say(f"{model}/{number} was refused. {reason}")
    if "true" in table["synthetic"]:
        say("These figures are of synthetic data.")


@models.command()
def compare(
    context: typer.Context,
    version: VersionArgument,
    other: Annotated[str | None, typer.Argument(help="Another version; by default that model's champion.")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Compare two versions' forecasts of the same held-out visits, by a paired bootstrap."""
    from nigra.serving.promotion import compare_versions

    registry = _registry(context, workspace)
    first = registry.find(version)
    second = registry.find(other or first.name)
    table = compare_versions(registry, first, second)
    label = " (synthetic)" if registry.load(first).card.synthetic else ""
    say(f"The CRPS of {first} less that of {second}{label}: below 0, {first} is better. Over all, it is in SDs.")
    show(table)


@models.command()
def promote(context: typer.Context, version: VersionArgument, workspace: WorkspaceOption = None) -> None:
    """Make a version the champion, whatever its forecasts. It must have converged."""
    registry = _registry(context, workspace)
    registry.promote(found := registry.find(version))
    print(found)


@models.command()
def rollback(
    context: typer.Context,
    model: Annotated[Family, typer.Argument(help="Which model.")],
    workspace: WorkspaceOption = None,
) -> None:
    """Go back to the champion that the present one replaced."""
    print(_registry(context, workspace).roll_back(model))
