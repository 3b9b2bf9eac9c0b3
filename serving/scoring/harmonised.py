"""Harmonised visits as shards: each with the stored visits of those of its people whom the warehouse knows."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from nigra.etl.snapshot import Snapshot
from nigra.models.panel import KEYS
from nigra.serving.bundle import Bundle, with_flags, with_refusals
from nigra.serving.scoring.history import known_people, with_history
from nigra.serving.scoring.lineup import (
    ASKED,
    CAUTION,
    REFUSAL,
    SHARD_VISITS,
    Lineup,
    Progress,
    Shard,
    shard_numbers,
)
from nigra.serving.scoring.result import ROW, Scores, Spool
from nigra.serving.scoring.stored import STORED_VISITS, sources_of

NO_STATE = "the exam has no med_state, so it is taken to be in the state that the model uses"


def score_visits(
    lineup: Lineup, visits: pl.DataFrame, snapshot: Snapshot | None, progress: Progress | None = None
) -> Scores:
    """A row of scores for each row of `visits`, in their order. Without a `snapshot` no history is joined."""
    is_synthetic = _is_synthetic(visits)
    snapshot = _usable(snapshot, visits)
    numbers = _shard_of_each(visits, snapshot)

    def shards() -> Iterator[Shard]:
        for number in range(numbers.max(initial=0) + 1):
            is_ours = numbers == number
            part = (visits if is_ours.all() else visits.filter(is_ours)).with_row_index(ASKED)
            cohorts = known_people(lineup, snapshot, part["participant_id"]) if snapshot else []
            tables = [
                with_history(bundle, _doubting_states(bundle, part) if len(lineup.bundles) > 1 else part, cohorts)
                for bundle in lineup.bundles.values()
            ]
            years = pl.when(pl.col("years").is_finite()).then(pl.col("years").cast(pl.Float64))
            synthetic = is_synthetic or bool(snapshot and cohorts and sources_of(snapshot).synthetic)
            keys = part.select(pl.Series(ROW, np.flatnonzero(is_ours)), "participant_id", years)
            yield Shard(keys, tables, synthetic, part.height / max(visits.height, 1))

    return lineup.score(shards(), progress)


def forecast_visits(
    lineup: Lineup, visits: pl.DataFrame, at: pl.DataFrame, quantiles: Sequence[float], snapshot: Snapshot | None
) -> Scores:
    """The forecast of a lineup's one model for each row of `at`, from `visits` and the people's stored history."""
    ((version, bundle),) = lineup.bundles.items()
    snapshot = _usable(snapshot, visits)
    cohorts = known_people(lineup, snapshot, at["participant_id"]) if snapshot else []
    history = with_history(bundle, visits.with_row_index(ASKED), cohorts)
    table = pl.DataFrame(bundle.forecast(history, at, quantiles))

    def of_person(name: str) -> pl.Expr:
        said = (
            history.select("participant_id", "years", name)
            .drop_nulls()
            .sort("years")
            .unique("participant_id", keep="first")
        )
        found = table.select(KEYS).join(said, "participant_id", how="left", maintain_order="left")
        return pl.when(found["years"] >= found["years_right"]).then(found[name])

    table = with_flags(table, of_person(CAUTION)) if CAUTION in history.columns else table
    table = with_refusals(table, of_person(REFUSAL)) if REFUSAL in history.columns else table
    is_synthetic = _is_synthetic(visits) or bool(snapshot and cohorts and sources_of(snapshot).synthetic)
    rows = Spool(lineup.workspace)
    rows.add(table.with_columns(model=pl.lit(str(version))).with_row_index(ROW))
    columns = [*table.columns, "synthetic", "model"]
    return Scores(rows, columns, is_synthetic or lineup.is_synthetic, {version: table["reason"].null_count()})


def _doubting_states(bundle: Bundle, visits: pl.DataFrame) -> pl.DataFrame:
    """Models differ in the state of their exams, so an exam with no `med_state` cannot be right for them all."""
    if not (exams := [name for name in bundle.examined if name in visits.columns]):
        return visits
    is_unstated = pl.col("med_state").is_null() if "med_state" in visits.columns else pl.lit(True)
    has_exam = pl.any_horizontal(pl.col(exams).is_finite())
    return visits.with_columns(pl.when(is_unstated & has_exam).then(pl.lit(NO_STATE)).alias(CAUTION))


def _is_synthetic(visits: pl.DataFrame) -> bool:
    return "synthetic" in visits.columns and (visits["synthetic"] == 1).any()


def _usable(snapshot: Snapshot | None, visits: pl.DataFrame) -> Snapshot | None:
    """Synthetic visits never meet real people's histories."""
    return snapshot if snapshot and (sources_of(snapshot).synthetic or not _is_synthetic(visits)) else None


def _shard_of_each(visits: pl.DataFrame, snapshot: Snapshot | None) -> np.ndarray:
    if visits.height * (1 + STORED_VISITS) <= SHARD_VISITS:
        return np.zeros(visits.height, dtype=np.int32)
    ids = visits.select("participant_id")
    people = ids.group_by("participant_id", maintain_order=True).len()
    may_be_known = people["participant_id"].str.contains(":", literal=True).fill_null(False) & bool(snapshot)
    # The whole batch is in memory beside its shards, so they are half the usual size.
    people = people.with_columns(shard_numbers(2 * people["len"] + STORED_VISITS * may_be_known.cast(pl.UInt32)))
    numbers = ids.join(people, "participant_id", nulls_equal=True, maintain_order="left")["shard"]
    return (numbers.rank("dense").cast(pl.Int32) - 1).to_numpy()
