"""The cohorts and the measure of agreement that the HMM's benchmarks share."""

import runpy
from pathlib import Path

import polars as pl

from nigra.models import ContrastiveLVM, ProgressiveHMM
from nigra.models.hmm.matching import match
from nigra.serving.recipes.hmm import PAPER_FEATURES
from nigra.synth import simulate

FEATURES = [f"x{number}" for number in range(28)]


def workload(reference: Path, people: int = 333, seed: int = 0) -> pl.DataFrame:
    """Eight known states in 28 features, with state and personal drug effects."""
    return pl.from_pandas(runpy.run_path(str(reference / "workloads.py"))["hmm"](people, seed))


def study(seed: int, exams: str = "on", people: int = 480) -> pl.DataFrame:
    """The synthetic study's patients and controls before DBS, with untreated motor exams and those in one state."""
    truth, keys = simulate(people, seed), ["source", "source_id"]
    taken = truth.observations.filter(pl.col("med_state").is_in(["untreated", exams]).fill_null(True))
    wide = taken.pivot("concept", index=[*keys, "label"], values="value", aggregate_function="first")
    visits = truth.visits.join(wide, on=[*keys, "label"]).join(truth.participants, on=keys)
    before_dbs = (pl.col("years") < pl.col("dbs_years")).fill_null(True)
    visits = visits.filter("enrolled", before_dbs, pl.col("cohort").is_in(["patient", "control"]), source="ppmi")
    clock = pl.col("true_clock") + pl.col("true_speed") * pl.col("years")
    visits = visits.select("years", "ledd", "cohort", *PAPER_FEATURES, participant_id="source_id", clock=clock)
    return visits.sort("participant_id", "years")


def composed(seed: int = 0) -> ProgressiveHMM:
    return ProgressiveHMM(PAPER_FEATURES, contrast=ContrastiveLVM(PAPER_FEATURES, group="cohort"), seed=seed)


def agreement(ours: pl.Series, theirs: pl.Series) -> float:
    """The share of visits in the same state, after matching the numberings."""
    pairs = match(ours, theirs, ours.max())
    return (pairs["share"] * pairs["visits"]).sum() / pairs["visits"].sum()
