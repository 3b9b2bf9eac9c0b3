import re
from html import escape, unescape

import polars as pl
import pytest

from nigra import synth
from nigra.errors import InputError
from nigra.etl.ingest import ingest
from nigra.etl.snapshot import Snapshot
from nigra.schemas.mapping import Mapping
from nigra.serving.registry import Registry
from nigra.serving.report import write_person, write_report
from nigra.serving.report.parts import Table
from nigra.serving.report.person import doses, forecasts, history, latent_time, person_page, states
from nigra.serving.report.person.person import Person
from nigra.workspace import Workspace

ODD_IDS = ["<b>x</b>", "../../up", "a/b", "A/B", "é\\?*", "x" * 300, "one:007"]
MARKUP = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def registry(staged_study):
    return Registry(staged_study)


@pytest.fixture(scope="module")
def find(registry):
    """The people who meet an SQL condition."""
    snapshot = Snapshot.current(registry.workspace)
    query = """SELECT participant_id FROM participants
        JOIN (SELECT participant_id, count(*) AS visits FROM visits GROUP BY ALL) USING (participant_id)
        WHERE {} ORDER BY participant_id"""
    return lambda test: (Person.find(registry, snapshot, id_) for id_ in snapshot.query(query.format(test)).to_series())


@pytest.fixture(scope="module")
def patient(find):
    return next(
        find("source = 'ppmi' AND visits > 12 AND treatment_start_years < 1 AND NOT died AND dbs_years IS NULL")
    )


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """Two sources, awkward ids and drug texts, and no model."""
    folder = tmp_path_factory.mktemp("odd")
    workspace = Workspace.create(folder / "workspace")
    for source, ids in {"one": ["007", "8"], "two": ["007", *ODD_IDS]}.items():
        (folder / source).mkdir()
        pl.DataFrame({"id": ids, "year": 1, "grip": 3}).write_csv(folder / source / "visits.csv")
        drugs = {"id": ids[-1], "from": 0, "to": 5, "drug": [f"Sinemet {MARKUP}", "rasagiline 1 mg daily"]}
        pl.DataFrame(drugs).write_csv(folder / source / "drugs.csv")
        pl.DataFrame({"id": [*ids, f"unseen-{source}"], "sex": "f"}).write_csv(folder / source / "people.csv")
        tables = [
            {"file": "people.csv", "participant": "id", "sex": "sex"},
            {"file": "visits.csv", "participant": "id", "time": "year", "measures": {"grip": "grip"}},
            {"file": "drugs.csv", "participant": "id", "start": "from", "stop": "to", "drug": "drug"},
        ]
        concepts = {"grip": {"worse": "lower", "description": "Grip <i>"}}
        ingest(
            workspace, [folder / source], Mapping(source=source, time_unit="years", concepts=concepts, tables=tables)
        )
    return workspace


def table(section, words):
    return next(each for each in section.exhibits if isinstance(each, Table) and words in each.caption)


def text(page):
    return unescape(re.sub(r"\s+", " ", re.sub(r"<[^>]*>", " ", page.partition("<body>")[2])))


def test_on_and_off_stand_apart_as_in_the_warehouse(patient):
    shown = table(history.section(patient), "at each visit").frame
    stored = patient.snapshot.query(
        """SELECT med_state, value FROM observations JOIN visits USING (visit_id, participant_id)
        WHERE participant_id = ? AND concept = 'mds_updrs_total' AND value IS NOT NULL ORDER BY years""",
        [patient.id],
    )
    for column in ("untreated", "OFF", "ON"):
        assert shown[column].drop_nulls().to_list() == stored.filter(med_state=column.lower())["value"].to_list()


def test_everyones_working_adds_up_to_their_dose(find, monkeypatch):
    monkeypatch.setattr(doses, "small_panels", lambda *_: None)
    seen = set()
    for person in find(
        "participant_id IN (SELECT participant_id FROM medications WHERE drug LIKE '%entacapone') AND visits < 15"
    ):
        working = table(doses.section(person), "adds up")
        *parts, total = working.frame["adds, mg"].fill_null(0)
        assert sum(parts) == pytest.approx(total, abs=0.2) == person.visits["ledd_known"][-1]
        assert not working.note
        seen |= {*working.frame["prescription"], *(step.partition(":")[0] for step in working.frame["working"])}
    assert {"COMT inhibition, on the levodopa", "levodopa+entacapone", "entacapone"} <= seen


def test_the_figures_are_the_models_own(patient):
    reading = patient.read_by("ltjmm")
    model, visits = reading.bundle.model, reading.visits
    assert f"visit: {model.predict(visits)['latent_time'][-1]:.1f} (" in latent_time.section(patient).headline
    later = visits.tail(1).select("participant_id", pl.col("years") + 2)
    median, lower, upper = model.forecast(visits, later).select("median", "lower", "upper").row(0)
    assert forecasts.section(patient).headline.endswith(f"OFF, in 2 years: {median:.0f} ({lower:.0f} to {upper:.0f}).")
    reading = patient.read_by("hmm")
    chance = reading.bundle.model.forecast_states(reading.visits, later)["state_2_probability"].item()
    shown = table(states.section(patient), "each state").frame["in 2 years"][1]
    assert float(shown.strip("<> %")) == pytest.approx(100 * chance, abs=1)


@pytest.mark.parametrize(
    ("who", "words", "figures"),
    [
        ("visits = 1 AND cohort = 'patient'", ["One visit.", "Most likely in 2 years", "Forecast of MDS"], 3),
        ("cohort = 'control' AND visits > 3 AND NOT died", ["scores only these groups: patient", "control group"], 3),
        ("source = 'clinic' AND treatment_start_years > 0", ["ltjmm/1 cannot score", "Severity at", "not advice"], 3),
        ("died AND cohort = 'patient' AND visits > 9", ["A death is recorded, so nothing is"], 4),
    ],
)
def test_each_kind_of_person_gets_what_can_be_said_and_why_not_more(find, who, words, figures):
    page = person_page(next(find(who)))
    assert [each for each in [*words, "Synthetic data", "never recommends a dose"] if each not in text(page)] == []
    assert page.count("<img") == figures
    assert not re.search(r"\b(None|nan|null)\b", text(page))


def test_the_cohort_report_opens_with_a_summary_and_numbers_its_exhibits(registry):
    version = registry.champion("hmm")
    page = text(write_report(registry.workspace, version).read_text())
    own = registry.evaluation(version).filter(external=False, group="all", outcome="all", horizon="all", method="model")
    assert f"on {own['people'].item()} held-out people its CRPS was {own['crps'].item():.3f}" in page
    for kind in ("Figure", "Table"):
        numbers = list(map(int, re.findall(rf"{kind} (\d+)\.", page)))
        assert numbers == list(range(1, len(numbers) + 1)) != []
    truth = synth.simulate(participants=150).participants.filter("enrolled", source="ppmi", cohort="patient")
    assert f"Age, years {truth['baseline_age'].mean():.1f} ({truth['baseline_age'].std():.1f})" in page


def test_a_cohort_with_no_model_and_no_follow_up_has_a_report(odd):
    assert "No model is champion yet" in write_report(odd).read_text()


def test_any_id_gets_a_private_file_of_its_own_and_markup_stays_text(odd):
    paths = [write_person(odd, f"two:{id_}") for id_ in ODD_IDS]
    assert len({path.name.lower() for path in paths}) == len(ODD_IDS)
    for path, id_ in zip(paths, ODD_IDS, strict=True):
        assert re.fullmatch(r"person-[a-z0-9-]{11,51}\.html", path.name)
        assert (path.parent, path.stat().st_mode & 0o777) == (odd.root / "reports", 0o600)
        page = path.read_text(encoding="utf-8")
        assert f"<h1>Person two:{escape(id_)}</h1>" in page
        assert not re.search("<script|<i>|<b>x|Synthetic", page)
    assert MARKUP in text(page)
    assert "unknown; its known part is 100 mg" in page
    assert "nigra train ltjmm" in page


def test_an_id_is_found_as_the_file_has_it_unless_that_is_ambiguous(odd):
    assert write_person(odd, " 8 ") == write_person(odd, "one:8")
    assert "Person one:007<" in write_person(odd, "one:007").read_text()
    assert "No visit is recorded" in write_person(odd, "unseen-one").read_text()
    with pytest.raises(InputError, match=r"^[^0-9]*one:ID or two:ID"):
        write_person(odd, "007")
    for unknown in ("7", "", "' OR 1=1 --", "\udcff", "\0"):
        with pytest.raises(InputError, match=r"^Nobody[^0-9]*$"):
            write_person(odd, unknown)


def test_a_table_lines_its_numbers_up_and_leaves_the_unknown_empty():
    frame = pl.DataFrame({"a": [1.5, 2, None], "b": [1 / 3, 12345.6, float("nan")], "c": ["1 (0 to 2)", "< 1%", None]})
    shown = Table("", frame.with_columns(d=pl.lit("2 days")))
    assert [row[:2] for row in shown.rows()] == [("1.5", "0.3333"), ("2.0", "12,346"), ("", "")]
    assert [is_number for _, is_number in shown.columns] == [True, True, True, False]
