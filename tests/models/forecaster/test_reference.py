import polars as pl
import pytest

from nigra.models import Forecaster

LEASPY = 0.5931  # from benchmarks/forecast_leaspy.py
OUTCOMES = ["bili", "albumin", "protime", "platelet"]


def test_pbcseq_is_forecast_5_percent_better_than_by_leaspy(reference):
    visits = pl.read_csv(reference / "data/public/pbcseq.csv", infer_schema_length=None)
    visits = visits.with_columns(pl.col("bili", "protime").log(), participant_id="id", years=pl.col("day") / 365.25)
    is_shown, tables = pl.int_range(pl.len()).over("id") < 2, []
    for fold in range(5):
        training, test = visits.filter(pl.col("id") % 5 != fold), visits.filter(pl.col("id") % 5 == fold)
        model = Forecaster(OUTCOMES, lower_is_worse=["albumin", "platelet"], covariates=["age"]).fit(training)
        later = test.filter(~is_shown)
        found = model.forecast(test.filter(is_shown), later.select("participant_id", "years"))
        sd = pl.col("outcome").replace_strict({name: training[name].std() for name in OUTCOMES})
        tables.append(found.with_columns(observed=later.select(OUTCOMES).to_numpy().ravel(), sd=sd))
    observed = pl.col("observed")
    figures = (
        pl.concat(tables)
        .drop_nans("observed")
        .group_by("outcome")
        .agg(
            error=((observed - pl.col("median")).abs() / pl.col("sd")).mean(),
            covered=observed.is_between("lower", "upper").mean(),
        )
    )
    assert pl.concat(tables)["median"].null_count() == 0
    assert figures["error"].mean() < 0.95 * LEASPY
    assert figures["covered"].to_list() == pytest.approx([0.945] * 4, abs=0.025)
