import numpy as np
import polars as pl
import pytest

from nigra.models.hmm import analysis, survival
from nigra.models.hmm.domains import DOMAINS, domain_scores
from nigra.schemas.instruments.mds_updrs import PART_3


def one_visit_each(**columns):
    return pl.DataFrame(columns).with_columns(participant_id=pl.int_range(pl.len()), years=0.0)


def test_kaplan_meier_matches_the_leukaemia_trial():
    """The maintained arm of `aml`, as R's `survfit(conf.type = "log-log")` has it."""
    weeks, relapsed = [9, 13, 13, 18, 23, 28, 31, 34, 45, 48, 161], [1, 1, 0, 1, 1, 0, 1, 1, 0, 1, 0]
    rows = [(99, 0, 3), (99, 1, 3)]  # starts in the terminal state
    for person, (time, event) in enumerate(zip(weeks, relapsed, strict=True)):
        rows += [(person, 5, 1), (person, 5 + time, 2 + event)] + [(person, 500, 3)] * event
    visits = pl.DataFrame(rows, ["participant_id", "years", "state"], orient="row").reverse()
    shares = survival.terminal_curves(visits, 3)["share"].unique(maintain_order=True)
    assert shares.to_list() == pytest.approx([0.909, 0.818, 0.716, 0.614, 0.491, 0.368, 0.184], abs=1e-3)
    assert survival.terminal_times(visits, 3, horizon=10).rows() == [(1, 11, 7, 31, 13, None, pytest.approx(1 / 11))]
    assert survival.terminal_times(visits, 3, horizon=200)["share_by_horizon"].item() is None


def test_nobody_arrives_or_everybody_starts_there():
    visits = one_visit_each(state=[1, 1, 2])
    assert survival.terminal_times(visits, 2).rows() == [(1, 2, 0, None, None, None, None)]
    assert survival.terminal_times(visits.filter(state=2), 2).is_empty()


def test_the_tests_match_hand_calculation():
    ranks = analysis.compare_states(
        one_visit_each(state=[1, 1, 1, 2, 2, 2], x=[1, 2, 3, 4, 5, 6], same=[0] * 6), ["x", "same"]
    )
    assert ranks["statistic"].to_list() == [pytest.approx(12 / 42 * (36 + 225) / 3 - 21), None]
    events = one_visit_each(state=[1] * 4 + [2] * 5, event=[True] * 4 + [False] * 4 + [None])
    row = analysis.compare_states(events, ["event"]).row(0, named=True)
    assert (row["test"], row["people"], row["statistic"]) == ("chi-squared", 8, pytest.approx(8))
    assert row["p_people"] == pytest.approx(2 / 70, abs=0.006)  # Fisher's exact test


def test_repeated_visits_are_not_taken_for_more_people():
    rng = np.random.default_rng(0)
    once = one_visit_each(state=rng.integers(1, 4, 60), x=rng.normal(size=60))
    often = pl.concat(once.with_columns(years=float(year)) for year in range(30))
    tests = [analysis.compare_states(visits, ["x"]).row(0, named=True) for visits in (once, often)]
    assert tests[1]["p_visits"] < 0.01 < tests[1]["p_people"] == tests[0]["p_people"]
    first, second = (analysis.by_state(visits, ["x"]) for visits in (once, often))
    assert second["upper"].to_numpy() == pytest.approx(first["upper"].to_numpy())


def test_means_intervals_and_words():
    visits = one_visit_each(state=[1, 1, 1, 2], x=[1.0, 2, 3, 10], y=[5, 5, None, None])
    table = analysis.by_state(visits, ["x", "y"])
    assert table.select("measure", "state", "visits", "mean").rows() == [
        ("x", 1, 3, 2),
        ("x", 2, 1, 10),
        ("y", 1, 2, 5),
    ]
    assert table["upper"].to_list() == [pytest.approx(2 + 4.3027 / 3**0.5, abs=1e-3), None, 5]
    assert analysis.describe_states(visits, ["x", "y"])["higher", "changed"].rows() == [("", ""), ("x", "x up")]


def test_shares_count_each_person_once_a_year():
    visits = pl.DataFrame({"participant_id": list("aaab"), "years": [3.0, 3.25, 4.1, 0], "state": [1, 2, 2, 2]})
    visits = visits.with_columns(state_1_probability=2.0 - pl.col("state"), state_2_probability=pl.col("state") - 1.0)
    assert analysis.state_shares(visits).rows() == [(0, 2, 1, 0.5), (0, 2, 2, 0.5), (1, 1, 1, 0), (1, 1, 2, 1)]
    assert analysis.timelines(visits).rows() == [(1, 0, 1), (1, 0.25, 2), (1, pytest.approx(1.1), 2), (2, 0, 2)]


def test_transitions_and_means_are_the_truths(model, truth):
    yearly = np.linalg.matrix_power(truth.transition, 4)[np.triu_indices(3)]
    assert analysis.transitions(model)["probability"].to_numpy() == pytest.approx(yearly, abs=0.06)
    assert analysis.state_means(model)[truth.features].to_numpy() == pytest.approx(truth.means, abs=0.35)


def test_a_domain_needs_every_item():
    exams = pl.DataFrame({name: [1, 1] for name in PART_3} | {"mds_updrs_3_3a": [1, None], "moca": [28, None]})
    scores = domain_scores(exams)
    expected = {"MDS-UPDRS III": 33, "Tremor": 10, "Bradykinesia": 11, "Rigidity": 5, "Speech and face": 2}
    assert scores.row(0, named=True) == expected | {"Cognitive impairment": 2}
    assert scores.row(1) == (None, 10, 11, None, 2, None)
    assert set(scores.columns) < set(DOMAINS)
