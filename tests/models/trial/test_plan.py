import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nigra.errors import InputError, UnsupportedDataError
from nigra.models import LTJMM
from nigra.models.trial import Design, cross_fitted_stage, plan_trial
from nigra.models.trial.enrichment import Rule
from nigra.models.trial.entry import Entrants
from nigra.models.trial.prognosis import FOLDS, prognosis

CHOICES = {"enrich": ["stage"], "adjust_for": ["marker", "stage"]}
years, outcome, person = pl.col("years"), pl.col("outcome"), pl.col("participant_id")


@pytest.fixture(scope="module")
def plan(visits):
    return plan_trial(visits, "outcome", **CHOICES)


def test_nothing_after_entry_selects_or_scores_and_nothing_after_the_trial_counts(visits, plan):
    spoiled = visits.with_columns(
        *(pl.when(years > 0).then(outcome).otherwise(name).alias(name) for name in ("stage", "marker")),
        outcome=pl.when(years > 2.25).then(-outcome).otherwise(outcome),
    )
    assert_frame_equal(plan_trial(spoiled, "outcome", **CHOICES).table, plan.table)


def test_row_order_the_clock_the_units_and_the_kind_of_frame_change_nothing(visits, plan):
    moved = visits.sample(fraction=1, shuffle=True, seed=0).with_columns(years + person % 4, outcome * -1e-6)
    table = plan_trial(moved.to_pandas(), "outcome", worse="lower", **CHOICES).table
    assert isinstance(table, pd.DataFrame)
    assert table["per_arm"].to_list() == plan.table["per_arm"].to_list()


def test_selecting_on_the_outcomes_own_noise_does_not_regress_to_the_mean():
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"participant_id": np.repeat(range(800), 5), "years": np.tile(np.arange(5) / 2, 800)})
    rows = rows.with_columns(outcome=4 * years + random.normal(0, 5, rows.height))
    table = plan_trial(rows, "outcome", enrich=["outcome", "outcome=..0"], adjust_for=["outcome"]).table
    assert table["slope"].to_list() == pytest.approx([4] * 6, abs=0.5)  # with the entry visit, 2.4 and 5.6
    assert table["variance_left"].min() > 0.97


def test_many_useless_measures_gain_nothing(visits):
    junk = pl.from_numpy(np.random.default_rng(0).normal(size=(visits.height, 200)))
    assert plan_trial(visits.hstack(junk), "outcome", adjust_for=junk.columns).table["variance_left"][1] > 0.97


def test_a_persons_prognostic_score_never_sees_their_follow_up(visits):
    entrants, order = Entrants.of(visits, "outcome", ["marker"], None, None), np.arange(300)
    later = entrants.follow_up.where(entrants.follow_up.years > 0)
    others = later.among(order % FOLDS != 0)
    scores, without = (prognosis({"marker": entrants.known["marker"]}, rows, order).scores for rows in (later, others))
    assert scores[::FOLDS] == pytest.approx(without[::FOLDS], rel=0.01)  # only the precisions are shared
    assert scores[1::FOLDS] != pytest.approx(without[1::FOLDS], rel=0.01)


def test_people_who_stop_counting_cost_as_much_as_dropout(visits):
    stops = -np.log((np.arange(300) + 0.5) / 300) / -np.log(0.7)
    rows = visits.with_columns(stop=pl.lit(pl.Series(stops)).gather(person))
    ending = plan_trial(rows, "outcome", Design(dropout=0), ends="stop")
    dropping = plan_trial(rows.filter(years <= pl.col("stop")), "outcome", Design(dropout=0.3))
    assert ending.table["slope"][0] == dropping.table["slope"][0]
    assert ending.table["per_arm"][0] == pytest.approx(dropping.table["per_arm"][0], rel=0.05)
    assert any("stopped counting" in caution for caution in ending.cautions)


def test_a_later_entry_plans_on_the_later_course(visits):
    bent = visits.with_columns(outcome + 6 * (years - 1.5).clip(0))
    assert plan_trial(bent, "outcome", entry_years=1.5).table["slope"][0] == pytest.approx(10, abs=1)
    assert any("not straight" in caution for caution in plan_trial(bent, "outcome", Design.regular(3, 3)).cautions)


def test_a_straight_course_at_the_cohorts_own_schedule_needs_no_caution(plan):
    assert not plan.cautions
    for name in ("per_arm", "to_screen", "slope"):
        assert plan.table.select(pl.col(name).is_between(f"{name}_lower", f"{name}_upper", "none").all()).item()


def test_sparse_visits_lengthen_the_stretch_so_that_noise_can_be_told_from_slopes(simulation):
    yearly = simulation.cohort(2, 1500).filter((years - years.round()).abs() < 0.1)
    plan = plan_trial(yearly, "outcome", Design.regular(1, 3))
    assert plan.table["noise_sd"][0] == pytest.approx(simulation.NOISE_SD, rel=0.07)
    assert ["longer than the trial" in plan.cautions[0], "every 3 months" in plan.cautions[1]] == [True, True]


@pytest.mark.parametrize(
    ("change", "choices", "reason"),
    [
        (lambda rows: rows.with_columns(outcome - 4 * years), {}, "cannot be told from zero"),
        (lambda rows: rows, {"worse": "lower"}, "improve"),
        (lambda rows: rows, {"design": Design.regular(18, 3)}, "shorten the trial"),
        (lambda rows: rows, {"entry_years": 9}, "Only 0 people"),
        (lambda rows: rows.filter(person < 12), {}, "needs 15"),
        (lambda rows: rows.filter((years == 0) | ((years - 2).abs() < 0.1)), {}, "at 3 visits"),
        (lambda rows: rows.head(0), {}, "Only 0 people"),
        (lambda rows: rows.with_columns(outcome=None), {}, "Only 0 people"),
        (lambda rows: rows.with_columns(outcome=1), {}, "one line"),
    ],
)
def test_data_that_supports_no_size_gets_none(visits, change, choices, reason):
    with pytest.raises(UnsupportedDataError, match=reason):
        plan_trial(change(visits), "outcome", **choices)


def test_a_design_that_cannot_be_sized_gets_a_reason_and_the_rest_a_size(visits):
    rules = {"stage=99..": "nobody", "stage=-99..": "everyone", "stage=2.3..": "needs 15", "blank": "nobody"}
    rules["marker=..-1"] = "cannot be told from zero"
    plan = plan_trial(visits.with_columns(blank=None), "outcome", enrich=list(rules), adjust_for=["blank"])
    assert plan.table["per_arm"].is_not_null().to_list() == [True] + [False] * 6
    for reason, words in zip(plan.table["reason"][1:], ["Nothing to adjust", *rules.values()], strict=True):
        assert words in reason
    assert plan.power_curve()["population"].unique().to_list() == ["everyone"]


@pytest.mark.parametrize(
    ("text", "name", "admitted"),
    [
        ("x", "x 3 or more", [3, 4]),
        ("x=2", "x 2", [2, 2]),
        ("x = 2..3", "x 2 to 3", [2, 2, 3]),
        ("x=..1.5", "x up to 1.5", [1]),
        ("x=-1e1..", "x -10 or more", [1, 2, 2, 3, 4]),
    ],
)
def test_rules(text, name, admitted):
    values = np.array([1, 2, 2, np.nan, 3, 4])
    rule = Rule.parse(text).settled(values)
    assert (str(rule), values[rule.admits(values)].tolist()) == (name, admitted)


@pytest.mark.parametrize("text", ["", "=3", "x=", "x=..", "x=3..2", "x=a", "x>=3", "x<3", "x=nan", "x=1..2..3"])
def test_a_rule_that_cannot_be_read_is_refused(text):
    with pytest.raises(InputError, match="cannot be read"):
        Rule.parse(text)


def test_a_stage_comes_from_a_fit_that_never_saw_the_person(visits, monkeypatch):
    training = visits.filter(person < 200)
    model = LTJMM(["outcome", "stage"], method="laplace", transform=None, draws=100).fit(training)
    fit, predict, scored = LTJMM.fit, LTJMM.predict, []

    def watched_fit(self, rows):
        self.seen = set(rows["participant_id"])
        return fit(self, rows)

    def watched_predict(self, rows):
        scored.extend(set(rows["participant_id"]) - self.seen if self is not model else ())
        return predict(self, rows)

    monkeypatch.setattr(LTJMM, "fit", watched_fit)
    monkeypatch.setattr(LTJMM, "predict", watched_predict)
    ours, own = (
        scores["latent_time"] for scores in (cross_fitted_stage(model, training, visits), model.predict(visits))
    )
    is_new = visits["participant_id"] >= 200
    assert sorted(scored) == list(range(200))
    assert (ours == own).to_list() == is_new.to_list()
    assert (ours - own).std() < 0.2 * own.std()
