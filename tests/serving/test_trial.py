import polars as pl
import pytest
from typer.testing import CliRunner

from nigra.cli import app
from nigra.errors import InputError, UnsupportedDataError
from nigra.etl.snapshot import Snapshot
from nigra.models.trial import Design, plan_trial
from nigra.serving import trial_stages
from nigra.serving.report.trial import write_trial
from nigra.serving.trial import Question, plan
from nigra.workspace import Workspace

LONG = Design.regular(3, 6)
PLAIN = {"enrich": (), "adjust_for": ["age"]}


@pytest.fixture(scope="module")
def workspace(staged_study):
    return staged_study


def by_sql(workspace, states):
    return Snapshot.current(workspace).query(
        """SELECT participant_id, years, value, treatment_start_years
        FROM visits JOIN participants USING (participant_id) LEFT JOIN (
            FROM observations WHERE concept = 'mds_updrs_total' AND med_state IN ?) USING (visit_id, participant_id)
        WHERE source = 'ppmi' AND cohort = 'patient' AND enrolled AND NOT coalesce(years >= dbs_years, false)""",
        [states],
    )


def first_row(planned):
    return planned.plan.table.row(0, named=True)


@pytest.mark.parametrize("medication", ["off", "on", "untreated"])
def test_the_plan_rests_on_enrolled_patients_in_one_state_before_dbs(workspace, medication):
    ours = first_row(plan(workspace, Question(LONG, medication=medication, **PLAIN)))
    ends = "treatment_start_years" if medication == "untreated" else None
    theirs = plan_trial(by_sql(workspace, ["untreated", medication]), "value", LONG, ends=ends).table.row(0, named=True)
    assert ours["slope"] == pytest.approx(theirs["slope"])
    assert ours["per_arm"] == pytest.approx(theirs["per_arm"], rel=0.02)


def test_the_command_prints_the_table_and_writes_the_report(workspace, monkeypatch):
    words = ["trial", "--years", "3", "--workspace", str(workspace.root)]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    table = pl.read_csv(result.stdout.encode())
    assert table["adjusted"].to_list() == [False, True] * 3
    assert table["population"][2].startswith("latent_time")
    assert table["to_screen"][2] == pytest.approx(2 * table["total"][2], rel=0.1)
    assert table["synthetic"].all()
    assert table["population"][4] == "state 2 or more"
    assert "hmm/1, refitted" in result.stderr
    assert "ltjmm/1, refitted" in result.stderr
    page = (workspace.root / "reports/trial-mds_updrs_total.html").read_text()
    assert f"randomise {table['per_arm'][0]:,} people" in page
    assert "Synthetic data" in page
    assert page.count("<img") == 2

    monkeypatch.setattr(trial_stages, "cross_fitted_stage", None)  # the second time, the refits are kept
    again = plan(workspace, Question(Design.regular(3, 3), enrich=["state"], adjust_for=["ledd"]))
    assert again.plan.table.row(2, named=True)["per_arm"] == table["per_arm"][4]


@pytest.mark.parametrize("words", [["--visit-months", "0,6,x"], ["--visit-months", "0,6", "--years", "1"]])
def test_a_schedule_that_cannot_be_read_is_wrong_usage(workspace, words):
    assert CliRunner().invoke(app, ["trial", *words, "--workspace", str(workspace.root)]).exit_code == 2


@pytest.mark.parametrize(
    ("choices", "reason"),
    [
        ({"outcome": "mds_updrs_totl"}, "did you mean 'mds_updrs_total'"),
        ({"source": "nowhere"}, "choose clinic or ppmi"),
        ({"source": "clinic", "outcome": "upsit"}, "No patient of clinic has upsit"),
        ({"outcome": "upsit", **PLAIN}, "Only 0 people"),
        ({"enrich": ["stat=2"]}, "did you mean"),
        ({"source": "clinic", "enrich": ["state"]}, "hmm/1 scores none of these people"),
        ({"adjust_for": ["shoe_size"]}, "no shoe_size"),
        ({"cohort": "control", "outcome": "epworth", **PLAIN}, "cannot be told from zero"),
    ],
)
def test_a_question_without_an_answer_says_why(workspace, choices, reason):
    with pytest.raises(InputError, match=reason):
        plan(workspace, Question(LONG, **choices))


def test_a_bare_source_is_planned_whole_on_its_own_outcome(grip_study):
    def workspace_of(grip):
        return Workspace(grip_study(100, grip).path.parent.parent)

    bare = workspace_of(lambda person, year: (2 + person % 3) * year + (person * 7 + year * year * 3) % 5)
    planned = plan(bare, Question(Design()))
    assert (planned.outcome, first_row(planned)["slope"]) == ("grip", pytest.approx(3, abs=0.5))
    assert "no diagnosis is recorded" in planned.basis[0]
    assert "There is no state. No hmm model is champion" in planned.basis[-1]
    assert "Synthetic" not in write_trial(bare, planned).read_text()
    with pytest.raises(UnsupportedDataError, match="improve"):
        plan(workspace_of(lambda person, year: person % 7 - 2 * year + year * person % 3), Question(Design(), **PLAIN))
