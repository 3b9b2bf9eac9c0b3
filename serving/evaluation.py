"""A trained model against the warehouse's other people: the held-out fifth of its source, and every other source."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from nigra.etl.load import enrolled, load_cohort, mappings
from nigra.etl.select import of_cohorts, visit_table
from nigra.etl.snapshot import Snapshot
from nigra.models.evaluation.backtest import MODEL, Judge
from nigra.models.evaluation.questions import shuffled
from nigra.models.evaluation.summary import ALL, summary
from nigra.serving.bundle import Bundle
from nigra.serving.model_card import EVALUATION_SCHEMA, FIGURES

MOST_TESTED = 1000  # people of a source
_MOST_FOR_RULES = 5000
_AGE = pl.col("baseline_age")
_GROUPS = {
    "female": pl.col("female") == 1,
    "male": pl.col("female") == 0,
    "under 60": _AGE < 60,
    "60 to 69": _AGE.is_between(60, 70, closed="left"),
    "70 and over": _AGE >= 70,
}


@dataclass(frozen=True)
class Examination:
    """One model's tests on one snapshot."""

    snapshot: Snapshot
    bundle: Bundle

    @property
    def source(self) -> str:
        return self.bundle.card.source or ""

    @cached_property
    def held_out(self) -> pl.DataFrame:
        """The backtest on the held-out people of the model's own source."""
        return self.forecasts(self.bundle, self.source, held_out_only=True)

    def forecasts(self, bundle: Bundle, source: str, *, held_out_only: bool) -> pl.DataFrame:
        """The backtest of any `bundle` on the people of `source`, with their sex and age."""
        visits = self._visits(bundle, source, pl.col("held_out") | (not held_out_only), MOST_TESTED)
        people = visits.select("participant_id", "female", "baseline_age").unique("participant_id")
        return self._judge.forecasts(bundle.model, visits).join(people, "participant_id", maintain_order="left")

    def table(self) -> pl.DataFrame:
        """Every figure, by source, group, outcome, horizon and method."""
        parts = [pl.DataFrame(schema=EVALUATION_SCHEMA)]
        for source in sorted(mappings(self.snapshot), key=lambda source: source != self.source):
            external = source != self.source
            rows = self.forecasts(self.bundle, source, held_out_only=False) if external else self.held_out
            for group, belongs in ({ALL: pl.lit(True)} | _GROUPS).items():
                figures = summary(rows.filter(belongs), by_horizon=group == ALL)
                labels = {"tested_on": source, "external": external, "group": group}
                parts.append(figures.with_columns(pl.lit(label).alias(name) for name, label in labels.items()))
        return pl.concat(parts, how="diagonal")

    @cached_property
    def _judge(self) -> Judge:
        return Judge.of(self.bundle.model, self._visits(self.bundle, self.source, ~pl.col("held_out"), _MOST_FOR_RULES))

    def _visits(self, bundle: Bundle, source: str, who: pl.Expr, most: int) -> pl.DataFrame:
        """The visits of up to `most` of these people, of the groups that the model is for."""
        card, own = bundle.card, mappings(self.snapshot)[source].concepts
        people = of_cohorts(enrolled(self.snapshot, source), card.scored_cohorts or card.selection.cohorts)
        ids = people.filter(who)["participant_id"]
        alike = [name for name in card.selection.concepts if name not in own or own[name].unit == card.units.get(name)]
        return visit_table(load_cohort(self.snapshot, source, shuffled(ids).head(most), alike), card.selection)


def headline(evaluation: pl.DataFrame) -> dict[str, float]:
    """The metrics that every run carries under the same names, each over all outcomes."""
    metrics: dict[str, float] = {}
    for row in evaluation.filter(outcome=ALL).to_dicts():
        name = "forecast" if row["method"] == MODEL else row["method"].replace(" ", "_")
        scope = [f"external/{row['tested_on']}"] * row["external"]
        scope += [f"{key}/{row[key]}" for key in ("group", "horizon") if row[key] != ALL]
        if row["method"] == MODEL or len(scope) == row["external"]:
            more = ("people", "crps_lower", "crps_upper") if name == "forecast" and not scope else ()
            metrics |= {"/".join([*scope, f"{name}_{figure}"]): float(row[figure]) for figure in (*FIGURES, *more)}
    return metrics
