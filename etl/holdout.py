"""The fifth of the people that no model is ever trained on."""

import hashlib

import polars as pl

from nigra.etl.tables import Cohort

ONE_IN = 5
_SEVERITY = ("mds_updrs_total", "updrs_3")


def extended(holdout: pl.DataFrame | None, cohort: Cohort) -> pl.DataFrame:
    """`holdout` with the newcomers of `cohort`. Nobody's side ever changes, even if they leave and come back.

    Newcomers are lined up by cohort, sex, affected side and first motor score, and every fifth is held out, so
    that the two sides are alike in all four.
    """
    if holdout is None:
        holdout = pl.DataFrame(schema={"participant_id": pl.String, "held_out": pl.Boolean})
    severity = (
        cohort.observed(_SEVERITY)
        .join(cohort.visits.select("visit_id", "participant_id", "years"), "visit_id")
        .group_by("participant_id")
        .agg(pl.col("value").sort_by("years", "value").first())
    )
    newcomers = cohort.participants.join(holdout, "participant_id", how="anti").join(
        severity, "participant_id", how="left"
    )
    # Ties are broken by a hash, since ids often follow site or date.
    lots = pl.Series(
        [hashlib.sha256(name.encode()).hexdigest() for name in newcomers["participant_id"]], dtype=pl.String
    )
    line = newcomers.with_columns(lot=lots).sort("enrolled", "cohort", "sex", "affected_side", "value", "lot")
    position = pl.int_range(pl.len()) + holdout.height
    return pl.concat([holdout, line.select("participant_id", held_out=position % ONE_IN == ONE_IN // 2)])
