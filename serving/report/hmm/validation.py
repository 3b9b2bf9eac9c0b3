"""Whether the states hold on scores and people that the model never saw, and how they relate to the last model's."""

from collections.abc import Iterator

import polars as pl
from matplotlib.axes import Axes

from nigra.errors import UnsupportedDataError
from nigra.etl.load import mappings
from nigra.models.hmm import analysis
from nigra.models.hmm.domains import DOMAINS, domain_scores
from nigra.models.hmm.matching import match
from nigra.serving.report.hmm.staged import FEWEST_PEOPLE, Staged, with_domains
from nigra.serving.report.parts import BLUE, GREEN, GREY, ORANGE, RED, Plot, Table, p_value

_PANELS = 6
_STYLES = [(GREY, "o"), (BLUE, "s"), (ORANGE, "^"), (GREEN, "D"), (RED, "v")]


def elsewhere(staged: Staged) -> Iterator[Plot | Table]:
    preferred = ["MDS-UPDRS III", "Tremor", "Bradykinesia", "Gait and balance", "MDS-UPDRS II", "Cognitive impairment"]
    measures = sorted(staged.measures, key=lambda name: name not in preferred)[:_PANELS]
    samples = {
        title: (visits, taken)
        for title, visits in _samples(staged).items()
        if (taken := [name for name in measures if name in visits.columns and visits[name].count()])
    }
    if len(samples) < 2:
        return
    means = {title: analysis.by_state(*sample) for title, sample in samples.items()}

    def paint(axes: list[Axes]) -> None:
        for panel, measure in zip(axes, measures, strict=True):
            for number, (title, table) in enumerate(means.items()):
                rows = table.filter(pl.col("people") >= FEWEST_PEOPLE, measure=measure)
                (colour, marker), shift = _STYLES[number % len(_STYLES)], 0.6 * (number + 0.5) / len(means) - 0.3
                panel.vlines(rows["state"] + shift, rows["lower"], rows["upper"], color=colour, lw=1)
                panel.plot(rows["state"] + shift, rows["mean"], marker, color=colour, ms=3.5, label=title)
            panel.set(title=measure, xlabel="State", xticks=staged.states)
        axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(means))

    caption = (
        "Validation: mean scores by state, with 95% intervals that allow for repeated visits. OFF exams are set "
        f"against the state found without them. A mean of under {FEWEST_PEOPLE} people is not drawn."
    )
    yield Plot.draw(caption, paint, len(measures), columns=3, height=2.6)
    tables = [analysis.compare_states(*sample).with_columns(sample=pl.lit(title)) for title, sample in samples.items()]
    table = pl.concat(tables).sort(pl.col("measure").cast(pl.Enum(measures)), maintain_order=True)
    correlation = pl.col("correlation").round(2).alias("rank correlation with the state")
    p = p_value("p_people").alias("Kruskal-Wallis p, each person's last visit")
    yield Table("Validation tests", table.select("measure", "sample", "people", "visits", correlation, p), folded=True)


def _samples(staged: Staged) -> dict[str, pl.DataFrame]:
    scored, selection, visits = staged.scored, staged.scored.bundle.card.selection, staged.visits
    samples = {"Training": visits.filter(~pl.col("held_out")), "Held out": visits.filter("held_out")}
    if "off" not in selection.states:
        dictionary = mappings(scored.snapshot)[scored.bundle.card.source or ""].dictionary
        examined = [name for name in selection.concepts if name in dictionary and dictionary[name].in_state]
        exams = scored.select(selection.model_copy(update={"states": ("off",)})).filter(med_state="off")
        exams = with_domains(exams).select("visit_id", *examined, *_resting_on(examined, exams))
        samples["OFF exams"] = visits.select("visit_id", "participant_id", "years", "state").join(exams, "visit_id")
    return samples | {name.upper(): staged.stage(scored.select(selection, name)) for name in scored.other_sources}


def _resting_on(examined: list[str], visits: pl.DataFrame) -> list[str]:
    """The domains of `visits` that depend on the medication state."""
    return [name for name in domain_scores(visits).columns if set(DOMAINS[name].meta.root_names()) & set(examined)]


def predecessor(staged: Staged) -> Iterator[Table]:
    if (previous := staged.scored.previous) is None:
        return
    visits = staged.scored.select(previous.card.selection)
    theirs = visits.select("visit_id").with_columns(
        theirs=pl.DataFrame(previous.model.predict(visits, hindsight=True))["state"]
    )
    both = staged.visits.join(theirs, "visit_id")
    try:
        pairs = match(both["state"], both["theirs"], len(staged.states))
    except UnsupportedDataError:
        return
    agreement = pairs.select((pl.col("share") * pl.col("visits")).sum() / pl.sum("visits")).item()
    table = pairs.select(
        "state",
        "visits",
        pl.col("other_state").cast(pl.String).fill_null("none").alias("the previous champion's state"),
        (100 * pl.col("share")).round().alias("visits that agree, %"),
    )
    yield Table(f"These states against the previous champion's: {agreement:.0%} of visits agree", table)


def state_count(staged: Staged) -> Iterator[Table]:
    if folds := staged.model.cross_validation_:
        columns = {
            "states": folds.num_states,
            "held-out log likelihood per visit": folds.log_likelihood,
            "standard error of its shortfall": folds.error,
        }
        yield Table(f"Cross-validation chose {folds.choice} states", pl.DataFrame(columns))
