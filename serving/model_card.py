"""A model's card: what it is for, what it learned from, and how it forecast other people."""

from collections.abc import Sequence

import polars as pl

import nigra
from nigra.serving.bundle import Bundle
from nigra.serving.families import TITLES

FIGURES = ("error", "crps", "coverage")
EVALUATION_SCHEMA = pl.Schema(
    {"tested_on": pl.String(), "external": pl.Boolean()}
    | dict.fromkeys(["group", "outcome", "horizon", "method"], pl.String())
    | dict.fromkeys(["people", "forecasts"], pl.Int64())
    | {name + end: pl.Float64() for name in FIGURES for end in ("", "_lower", "_upper")}
)
_METHOD = """\
Each test person's first 1, 2, 4, 8, 16 and 32 visits were shown in turn, and all later ones forecast. Error is
the mean absolute error of the median, and coverage is that of the 95% intervals. Over all outcomes, error and CRPS are
in training SDs. Brackets hold 95% bootstrap intervals over people; a figure with fewer than 5 people is left out."""


def model_card(bundle: Bundle, evaluation: pl.DataFrame) -> str:
    """The card as Markdown. It describes no single person."""
    card, selection = bundle.card, bundle.card.selection
    facts = {
        "Trained on": f"{card.source}, in snapshot {card.snapshot}" if card.source else "the paper's own patients",
        "People": ", ".join(selection.cohorts) or "everyone",
        "Scores": ", ".join(card.scored_cohorts) or "anyone",
        "Motor exams": " or ".join(selection.states) + ("" if selection.after_dbs else ", before any DBS"),
        "Measures": ", ".join(selection.concepts),
        "Fit": bundle.model.convergence_,
        "Nigra": nigra.__version__,
    }
    parts = [
        f"# {TITLES[card.family]}",
        *["**Synthetic data: no figure here describes real people.**"] * card.synthetic,
        "For research only. It forecasts, and never recommends a dose. It may not hold for people unlike these.",
        "\n".join([*(f"- {name}: {fact}" for name, fact in facts.items()), *(f"- {note}" for note in card.notes)]),
        "## Forecasts of people whom it never saw",
    ]
    if evaluation.is_empty():
        return "\n\n".join([*parts, "There were too few to test it on."]) + "\n"
    parts.append(_METHOD)
    for (source, external), rows in evaluation.group_by("tested_on", "external", maintain_order=True):
        parts.append(f"### {source}: {'external validation' if external else 'the held-out fifth'}")
        parts.append(_table(rows.filter(group="all", outcome="all"), "horizon"))
        parts.append(_table(rows.filter(horizon="all", outcome="all"), "group"))
        parts.append(_table(rows.filter(pl.col("outcome") != "all", group="all", horizon="all"), "outcome"))
    return "\n\n".join(parts) + "\n"


def _table(rows: pl.DataFrame, by: str) -> str:
    def line(cells: Sequence[object]) -> str:
        return "| " + " | ".join(map(str, cells)) + " |"

    def figure(row: dict[str, float], name: str) -> str:
        return f"{row[name]:.3g} ({row[f'{name}_lower']:.3g} to {row[f'{name}_upper']:.3g})"

    heading = [by, "method", "people", *FIGURES]
    body = (
        [row[by], row["method"], row["people"], *(figure(row, name) for name in FIGURES)] for row in rows.to_dicts()
    )
    return "\n".join(map(line, [heading, ["---"] * len(heading), *body]))
