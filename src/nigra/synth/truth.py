"""What a faultless harmoniser would make of the files, under the warehouse's names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl
import polars.selectors as cs

from nigra.synth import motor
from nigra.synth.clinic import DAYS_A_YEAR, Clinic
from nigra.synth.draws import numbered
from nigra.synth.study import Study

TREMOR = [name for name, (domain, _) in (motor.PART_2 | motor.PART_3).items() if domain.endswith("tremor")]
PIGD = [f"mds_updrs_{item}" for item in ("2_12", "2_13", "3_10", "3_11", "3_12")]
VISIT = ["source", "source_id", "label"]


@dataclass(frozen=True)
class Truth:
    """The right answers for both sources, and the hidden values behind them."""

    participants: pl.DataFrame
    visits: pl.DataFrame
    lazy_observations: pl.LazyFrame

    @cached_property
    def observations(self) -> pl.DataFrame:
        """A row for each visit, concept and medication state. Built on first use, since it is by far the largest."""
        return self.lazy_observations.collect()

    def write(self, folder: Path) -> None:
        """Write the three tables as Parquet."""
        self.participants.write_parquet(folder / "participants.parquet")
        self.visits.write_parquet(folder / "visits.parquet")
        self.lazy_observations.sink_parquet(folder / "observations.parquet", row_group_size=250_000)


def total(items: Iterable[str]) -> pl.Expr:
    """The sum of some items, which is null if any of them is."""
    return pl.sum_horizontal((pl.col(item).cast(pl.Int16) for item in items), ignore_nulls=False)


def moca_total() -> pl.Expr:
    """The MoCA with its point for twelve years of education or fewer."""
    return (total(numbered("moca_", 26)) + (pl.col("education") <= 12)).clip(upper_bound=30)


def truth_of(study: Study, clinic: Clinic) -> Truth:
    """Score and align both sources."""
    first_dbs = study.forms["part_3"].filter("dbs").group_by("person").agg(dbs_years=pl.col("month").min() / 12)
    volunteers = study.people.join(first_dbs, on="person", how="left", maintain_order="left").with_columns(
        source=pl.lit("ppmi"),
        treatment_start_years=pl.col("start_month") / 12,
        true_diagnosis_years=pl.col("diagnosis_month") / 12,
        true_exit_years=pl.col("last_month") / 12,
        true_exit="outcome",
    )
    patients = clinic.people.with_columns(
        source=pl.lit("clinic"), enrolled=pl.lit(True), treatment_start_years=pl.col("start_day") / DAYS_A_YEAR
    )
    participants = pl.concat([volunteers, patients], how="diagonal").select(
        "source", "source_id", "cohort", "enrolled", "sex", "baseline_age", "treatment_start_years", "dbs_years",
        cs.starts_with("true_"),
    )  # fmt: skip
    encounters = _identified(clinic.visits, patients).with_columns(label=pl.col("date").cast(pl.String))
    visits = pl.concat(
        rows.select(*VISIT, "years", age=pl.col("baseline_age") + pl.col("years"), ledd="ledd")
        for rows in (_identified(_folded(study.visits), volunteers), encounters)
    )
    forms = {name: _identified(_folded(form), volunteers) for name, form in study.forms.items()}
    observations = pl.concat([*_study_observations(forms), *_clinic_observations(encounters)])
    return Truth(participants, visits, observations)


def _identified(rows: pl.DataFrame, people: pl.DataFrame) -> pl.DataFrame:
    about = people.select("person", "source", "source_id", "baseline_age", "education")
    return rows.join(about, on="person", maintain_order="left")


def _folded(rows: pl.DataFrame) -> pl.DataFrame:
    """Screening stands in for baseline where baseline lacks the form."""
    label = pl.col("label")
    superseded = (label == "SC") & (label == "BL").any().over("person")
    return rows.filter(~superseded).with_columns(label.replace("SC", "BL"))


def _long(form: pl.DataFrame, recorded: Iterable[str] = (), **derived: pl.Expr) -> Iterator[pl.LazyFrame]:
    """A recorded value that the files hide stays as a null; a derived one that cannot be had is left out."""
    state = pl.col("med_state") if "med_state" in form.columns else pl.lit(None, pl.String)
    for concept, value in ({name: pl.col(name) for name in recorded} | derived).items():
        rows = form.lazy().select(*VISIT, concept=pl.lit(concept), med_state=state, value=value.cast(pl.Float64))
        yield rows.drop_nulls("value") if concept in derived else rows


def _study_observations(forms: dict[str, pl.DataFrame]) -> Iterator[pl.LazyFrame]:
    exams = forms["part_3"]
    for number in range(1, 5):
        items = _starting(forms[f"part_{number}"], "mds_updrs_")
        yield from _long(forms[f"part_{number}"], items, **{f"mds_updrs_{number}": total(items)})
    for name in ("part_1", "part_2"):
        part = forms[name].select("person", "label", cs.starts_with("mds_updrs_"))
        exams = exams.join(part, on=["person", "label"], how="left", maintain_order="left")
    yield from _long(
        exams,
        ["hoehn_yahr"],
        mds_updrs_total=total([*motor.PART_1, *motor.PART_2, *motor.PART_3]),
        tremor=total(TREMOR) / len(TREMOR),
        pigd=total(PIGD) / len(PIGD),
    )
    for name in ("schwab_england", "semantic_fluency", "sdmt", "cognitive_state"):
        yield from _long(forms[name], [name])
    for name in ("benton", "lns", "gds", "scopa_aut", "rbdsq", "epworth", "quip", "upsit"):
        yield from _long(forms[name], (), **{name: total(_starting(forms[name], f"{name}_"))})
    yield from _long(forms["moca"], moca=moca_total())
    anxiety = numbered("stai_", 40)
    yield from _long(
        forms["stai"],
        stai=total(anxiety) + 40,
        stai_state=total(anxiety[:20]) + 20,
        stai_trait=total(anxiety[20:]) + 20,
    )
    learned = pl.max_horizontal("trial_2", "trial_3")
    yield from _long(
        forms["hvlt"],
        hvlt_recall=total(numbered("trial_", 3)),
        hvlt_retention=pl.when(learned > 0).then(pl.col("delayed").cast(pl.Float64) / learned),
        hvlt_discrimination=pl.col("recognised") - total(["related_false", "unrelated_false"]),
    )
    regions = _starting(forms["sbr"], "sbr_")
    yield from _long(forms["sbr"], regions, sbr_striatum=pl.mean_horizontal(regions))
    yield from _long(forms["csf"], _starting(forms["csf"], "csf_"))


def _clinic_observations(visits: pl.DataFrame) -> Iterator[pl.LazyFrame]:
    items = {f"updrs_{number}": total(_starting(visits, f"updrs_{number}")) for number in range(18, 32)}
    return _long(visits.drop_nulls("med_state"), ["hoehn_yahr"], **items, updrs_3=total(motor.ORIGINAL))


def _starting(form: pl.DataFrame, stem: str) -> list[str]:
    return [name for name in form.columns if name.startswith(stem)]
