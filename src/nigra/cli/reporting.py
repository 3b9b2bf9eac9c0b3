"""Commands that write reports and plan trials."""

import sys
from typing import Annotated, Literal

import typer

from nigra.cli.common import WorkspaceOption, open_workspace, say, show
from nigra.schemas.vocabulary import CohortName

_DESIGN, _COHORT = "The trial", "The people it is planned on"


def report(
    context: typer.Context,
    person: Annotated[
        str | None, typer.Option(metavar="ID", help="Report on one person: SOURCE:ID, or the id as in the file.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Write an HTML report of the cohort or of one person, with the champion models."""
    from nigra.serving.report import write_person, write_report

    folder = open_workspace(context, workspace)
    print(write_report(folder) if person is None else write_person(folder, person))


def trial(
    context: typer.Context,
    outcome: Annotated[
        str | None,
        typer.Option(help="The concept to slow; by default the MDS-UPDRS total, if any.", rich_help_panel=_DESIGN),
    ] = None,
    years: Annotated[
        float | None, typer.Option("--years", "--duration", help="Its length in years; 2.", rich_help_panel=_DESIGN)
    ] = None,
    every_months: Annotated[
        float | None, typer.Option(help="Months between visits; 3.", rich_help_panel=_DESIGN)
    ] = None,
    visit_months: Annotated[
        str | None, typer.Option(metavar="0,6,24", help="Or the month of every visit.", rich_help_panel=_DESIGN)
    ] = None,
    slowing: Annotated[float, typer.Option(help="The share of progression prevented.", rich_help_panel=_DESIGN)] = 0.3,
    dropout: Annotated[float, typer.Option(help="The share who leave each year.", rich_help_panel=_DESIGN)] = 0.1,
    power: Annotated[float, typer.Option(help="The power to reach.", rich_help_panel=_DESIGN)] = 0.8,
    alpha: Annotated[float, typer.Option(help="The test's two-sided level.", rich_help_panel=_DESIGN)] = 0.05,
    enrich: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=LOW..HIGH",
            help="A population, such as state=2..4 or age=..65; by default the later half by latent_time and by state.",
            rich_help_panel=_DESIGN,
        ),
    ] = None,
    adjust_for: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A measure for the prognostic score; by default, all.", rich_help_panel=_DESIGN
        ),
    ] = None,
    source: Annotated[str | None, typer.Option(help="In place of the best source.", rich_help_panel=_COHORT)] = None,
    cohort: Annotated[CohortName, typer.Option(help="The diagnostic group.", rich_help_panel=_COHORT)] = "patient",
    medication: Annotated[
        Literal["off", "on", "untreated"],
        typer.Option(help="Which exams count once treatment starts; with untreated, none.", rich_help_panel=_COHORT),
    ] = "off",
    entry_years: Annotated[
        float | None, typer.Option(help="Enter people this long after baseline, or later.", rich_help_panel=_COHORT)
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Size a trial that slows progression, with and without enrichment and prognostic adjustment."""
    if visit_months is not None and (years, every_months) != (None, None):
        raise typer.BadParameter("it sets the length and the visits, so give it alone", param_hint="--visit-months")
    try:
        listed = [float(month) / 12 for month in visit_months.split(",")] if visit_months is not None else None
    except ValueError:
        raise typer.BadParameter("give numbers with commas, such as 0,6,24", param_hint="--visit-months") from None
    import polars as pl

    from nigra.models.trial import Design
    from nigra.serving.report.trial import describe, findings, readable, write_trial
    from nigra.serving.trial import Question, plan

    choices = {"slowing": slowing, "dropout": dropout, "power": power, "alpha": alpha}
    spacing = 2 if years is None else years, 3 if every_months is None else every_months
    design = Design(listed, **choices) if listed else Design.regular(*spacing, **choices)
    folder = open_workspace(context, workspace)
    planned = plan(folder, Question(design, outcome, source, cohort, medication, entry_years, enrich, adjust_for))
    say(f"{'Synthetic data. ' * planned.synthetic}{describe(planned)}")
    whole = pl.DataFrame(planned.plan.table).with_columns(synthetic=planned.synthetic)
    show(readable(planned.plan).drop("in_all", "relative_size") if sys.stdout.isatty() else whole)
    for sentence in (*findings(planned.plan), *planned.basis, f"The report is {write_trial(folder, planned)}"):
        say(sentence)
