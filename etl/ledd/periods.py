"""When a hospital's order ended. Its `ending` is "supply" if it stops as its tablets run out, or "unknown"."""

import polars as pl

from nigra.etl.findings import Finding, Findings

MOST_GAP_DAYS = 30  # between a supply and its refill
MOST_ORDER_DAYS = 400  # an order is renewed about yearly, so one that is followed later may have lapsed

BRIDGED = Finding("repaired", "gap_bridged", f"refilled within {MOST_GAP_DAYS} days, so it counts until then")
RENEWED = Finding("repaired", "ended_by_next_order", "has no end, so it counts until its drug's next order")


def with_known_ends(rows: pl.DataFrame, findings: Findings) -> pl.DataFrame:
    """`rows`, in which an order that ended on an unknown day is an unknown dose from its second day on."""
    if rows["ending"].null_count() == rows.height:
        return rows
    start, stop, ending = pl.col("start"), pl.col("stop"), pl.col("ending")
    drug = ["source_id", "drug", "form", "is_apart"]
    rows = rows.with_columns(is_apart=pl.col("status") == "apart")
    starts = rows.select(*drug, "start").unique().sort("start").with_columns(following=start.shift(-1).over(drug))
    rows = rows.join(starts, [*drug, "start"], nulls_equal=True, maintain_order="left")
    following = pl.col("following")
    is_endless = ((ending == "unknown") & stop.is_infinite()).fill_null(False)
    is_renewed = is_endless & (following - start <= MOST_ORDER_DAYS).fill_null(False)
    is_refilled = (ending == "supply") & (following - stop - 1).is_between(1, MOST_GAP_DAYS)
    findings.add(RENEWED, rows.filter(is_renewed))
    findings.add(BRIDGED, rows.filter(is_refilled))
    rows = rows.with_columns(
        is_lapsed=is_endless & ~is_renewed & (pl.col("status") == "counted"),
        stop=pl.when(is_endless | is_refilled).then(pl.coalesce(following - 1, stop)).otherwise(stop),
    )
    unknown = {"status": pl.lit("unknown"), "note": pl.lit("the day on which it ended is not recorded"), "led": None}
    afterwards = rows.filter("is_lapsed").with_columns(start=start + 1, **unknown)
    rows = rows.with_columns(stop=pl.when("is_lapsed").then(start).otherwise(stop))
    return pl.concat([rows, afterwards], how="vertical_relaxed").drop("is_apart", "is_lapsed", "following")
