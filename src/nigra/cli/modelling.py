"""Commands that train models and use them."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nigra.cli.common import (
    MappingOption,
    NameOption,
    PathsArgument,
    WorkspaceOption,
    open_workspace,
    say,
    say_account,
    show,
)
from nigra.errors import ConvergenceError, InputError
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


def report(context: typer.Context, workspace: WorkspaceOption = None) -> None:
    """Write an HTML report of the current snapshot and the champion models."""
    from nigra.serving.report import write_report

    print(write_report(open_workspace(context, workspace)))
