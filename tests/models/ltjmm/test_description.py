import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from nigra.models.ltjmm import description

OUTCOMES = ["motor", "scan", "smell"]


@pytest.fixture
def grouped(visits):
    return visits.assign(group=np.where(visits["participant_id"] % 4, "case", "control")).sample(frac=1, random_state=0)


def test_baseline_table_matches_pandas(grouped):
    baseline = grouped[grouped["years"] == 0].groupby(["group", "participant_id"])[OUTCOMES].mean()
    table = description.baseline_table(grouped, OUTCOMES, "group").set_index("variable")
    for name in OUTCOMES:
        groups = baseline[name].groupby("group")
        expected = groups.agg(["count", "min", "max", "mean", "sem"])
        np.testing.assert_allclose(table.loc[name, ["n", "min", "max", "mean", "se"]].astype(float), expected)
        np.testing.assert_allclose(table.loc[name, "p_value"], stats.ttest_ind(*(rows for _, rows in groups)).pvalue)


def test_baseline_takes_screening_but_never_follow_up():
    visits = pl.DataFrame(
        {"participant_id": [1, 1, 2, 2, 3], "years": [-0.1, 0, -0.1, 0, 1], "x": [9, 1, 3, None, 9], "none": None}
    )
    table = description.baseline_table(visits, ["x", "none"])
    assert table.select("variable", "n", "mean", "p_value").rows() == [("x", 2, 2.0, None)]


def test_weighting_a_group_is_like_repeating_it():
    rng = np.random.default_rng(0)
    visits = pd.DataFrame({"participant_id": range(40), "years": 0.0, "x": rng.integers(0, 30, 40)})
    visits["group"] = np.where(visits.index < 10, "small", "large")
    even = np.r_[visits["x"], visits["x"][:10], visits["x"][:10]]
    shuffled = visits.sample(frac=1, random_state=0)
    ranks = description.percentile_ranks(shuffled, ["x"], ["x"], "group").sort_index()
    np.testing.assert_allclose(ranks["x"], (stats.rankdata(-even)[:40] - 0.5) / 60)
    quartiles = description.percentile_table(shuffled, ["x"], "group").iloc[0, 1:].to_numpy(float)
    shares = np.linspace(0, 1, 5)
    assert (np.quantile(even, shares, method="lower") <= quartiles).all()
    assert (quartiles <= np.quantile(even, shares, method="higher")).all()


def test_rank_correlations_match_pandas(visits):
    visits = visits.assign(rare=visits["motor"].where(visits["participant_id"] < 3))
    table = description.rank_correlations(visits, [*OUTCOMES, "rare"])
    matrix = table.pivot_table(index="first", columns="second", values="estimate")
    np.testing.assert_allclose(matrix, visits[OUTCOMES].corr("spearman"))
