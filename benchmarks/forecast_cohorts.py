"""The cohorts that forecasts are judged on. Ids are whole numbers, and a person's fold is their id mod 5."""

import runpy
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from nigra import synth
from nigra.etl.ingest import ingest
from nigra.etl.load import load_cohort
from nigra.etl.select import visit_table
from nigra.models import Forecaster
from nigra.models.frames import Floats
from nigra.schemas.selection import Selection
from nigra.workspace import Workspace

DAYS = 365.25
PPMI = "csf_alpha_synuclein pigd rbdsq sbr_striatum scopa_aut tremor mds_updrs_total upsit mds_updrs_3 moca".split()


@dataclass(frozen=True)
class Study:
    visits: pl.DataFrame
    outcomes: list[str]
    falling: list[str] = field(default_factory=list)
    covariates: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)  # covariates that the Forecaster's recipe adds to the LTJMM's

    def folds(self) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """The training and the test visits of each fold."""
        visits, fold = self.visits.sort("participant_id", "years"), pl.col("participant_id") % 5
        return ((visits.filter(fold != number), visits.filter(fold == number)) for number in range(5))

    def forecaster(self) -> Forecaster:
        return Forecaster(self.outcomes, lower_is_worse=self.falling, covariates=self.covariates + self.extras)


def errors(forecasts: pl.DataFrame, method: str, other: str) -> tuple[float, float, Floats]:
    """Both methods' mean absolute error in training SDs, averaged over outcomes, and resamples of the two.

    Whole people are resampled, the same ones for both methods.
    """
    error = (pl.col("median") - pl.col("observed")).abs() / pl.col("sd")
    sums = forecasts.group_by("participant_id", "outcome").agg(
        *(error.filter(pl.col("method") == name).sum().alias(name) for name in (method, other)),
        count=(pl.col("method") == method).sum(),
    )
    first, second, counts = (
        sums.pivot("outcome", index="participant_id", values=name, sort_columns=True)
        .sort("participant_id")
        .drop("participant_id")
        .fill_null(0)
        .to_numpy()
        for name in (method, other, "count")
    )
    people = len(counts)
    weights = np.vstack([np.ones(people), np.random.default_rng(0).multinomial(people, [1 / people] * people, 4000)])
    means = np.array([np.nanmean(weights @ each / (weights @ counts), axis=1) for each in (first, second)])
    return means[0, 0], means[1, 0], means[:, 1:]


def _public(reference: Path, name: str, person: str, years: pl.Expr) -> pl.DataFrame:
    visits = pl.read_csv(reference / f"data/public/{name}.csv", infer_schema_length=None)
    return visits.with_columns(participant_id=person, years=years.cast(pl.Float64))


def _workload(reference: Path, name: str) -> pl.DataFrame:
    return pl.from_pandas(runpy.run_path(str(reference / "workloads.py"))[name]())


def pbcseq(reference: Path) -> Study:
    visits = _public(reference, "pbcseq", "id", pl.col("day") / DAYS).with_columns(pl.col("bili", "protime").log())
    return Study(visits, ["bili", "albumin", "protime", "platelet"], ["albumin", "platelet"], ["age"])


def pbcseq_others(reference: Path) -> Study:
    """Three more of its measures, as skewed as they come."""
    return Study(pbcseq(reference).visits, ["chol", "alk_phos", "ast"], ["chol", "alk_phos"], ["age"])


def telemonitoring(reference: Path) -> Study:
    """The first recording of each day. Its UPDRS scores are interpolated, so only the voice is forecast."""
    visits = _public(reference, "pd_telemonitoring", "subject", pl.col("test_time").round() / DAYS)
    visits = visits.unique(["participant_id", "years"], keep="first", maintain_order=True)
    return Study(visits, ["jitter_pct", "shimmer", "hnr", "rpde", "dfa", "ppe"], ["hnr"], ["age", "sex"])


def fev(reference: Path) -> Study:
    visits = _public(reference, "fev", "ptnum", pl.col("days") / DAYS)
    return Study(visits.filter(pl.col("fev") != 999), ["fev"], ["fev"])  # 999 marks a death


def sleepstudy(reference: Path) -> Study:
    return Study(_public(reference, "sleepstudy", "Subject", pl.col("Days") / DAYS), ["Reaction"])


def aneur(reference: Path) -> Study:
    """Time is age. Diameters below 30 mm are codes, not measurements."""
    return Study(_public(reference, "aneur", "ptnum", pl.col("age")).filter(pl.col("diam") >= 30), ["diam"])


def loblolly(reference: Path) -> Study:
    return Study(_public(reference, "loblolly", "Seed", pl.col("age")), ["height"])


def ltjmm_truth(reference: Path) -> Study:
    outcomes = ["asyn", "pigd", "rbd", "sbr", "scopa", "tremor", "updrs", "upsit"]
    return Study(_workload(reference, "ltjmm"), outcomes, [], ["baseline_age", "female"])


def hmm_truth(reference: Path) -> Study:
    return Study(_workload(reference, "hmm"), [f"x{number}" for number in range(6)])


def dose_truth(reference: Path) -> Study:
    return Study(
        _workload(reference, "irt_led").with_columns(entry_age=pl.col("age") - pl.col("years")),
        ["ledd"],
        [],
        ["entry_age"],
    )


def synthetic_ppmi(_: Path) -> Study:
    with tempfile.TemporaryDirectory() as folder:
        synth.write(Path(folder, "raw"), 900)
        snapshot = ingest(Workspace.create(Path(folder, "workspace")), [Path(folder, "raw/ppmi")])[0]
        people = snapshot.query("SELECT participant_id FROM participants WHERE enrolled IS NOT false").to_series()
        selection = Selection(concepts=tuple(PPMI), states=("untreated", "off"))
        visits = visit_table(load_cohort(snapshot, "ppmi", people, PPMI), selection)
    visits = visits.with_columns(pl.col("participant_id").rank("dense").cast(pl.Int64))
    falling = ["csf_alpha_synuclein", "sbr_striatum", "upsit", "moca"]
    return Study(visits, PPMI, falling, ["baseline_age", "female"], ["cohort"])


TUNED_ON = (pbcseq, telemonitoring, fev, sleepstudy, ltjmm_truth, hmm_truth, dose_truth, synthetic_ppmi)
UNSEEN = (aneur, loblolly, pbcseq_others)
STUDIES = {study.__name__: study for study in TUNED_ON + UNSEEN}
