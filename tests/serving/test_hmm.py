import numpy as np
import polars as pl
import pytest

from nigra import synth
from nigra.etl.ingest import ingest
from nigra.serving import training
from nigra.serving.report import hmm
from nigra.serving.report.scored import Scored
from nigra.workspace import Workspace


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hmm")
    synth.write(folder / "raw", 150)
    workspace = Workspace.create(folder / "workspace")
    for source in ("ppmi", "pdbp", "emr"):
        snapshot = ingest(workspace, [folder / "raw" / source])[0]
    return snapshot


@pytest.fixture(scope="module")
def bare(grip_study):
    """Thirty people with one outcome and no group, dose, age or sex. Some have one visit."""
    rng = np.random.default_rng(0)
    return grip_study(30, lambda person, year: rng.normal(9 * (year > person % 3)))


def fitted(snapshot, **settings):
    return training.fit(snapshot, "hmm", settings).bundle


def chapter(*scored):
    """A function that finds the one exhibit with some words in its caption, or None."""
    exhibits = list(hmm.exhibits(Scored(*scored)))
    return lambda words: next((exhibit for exhibit in exhibits if words in exhibit.caption), None)


@pytest.fixture(scope="module")
def bundle(study):
    return fitted(study, num_states=4)


@pytest.fixture(scope="module")
def exhibit(study, bundle):
    return chapter(study, bundle, bundle)


@pytest.mark.parametrize("words", ["Mean scores in each", "each move", "people evenly", "Kaplan-Meier", "Validation:"])
def test_the_chapter_has_the_papers_figures(exhibit, words):
    assert exhibit(words).source.startswith("data:image/png")


def test_the_seven_outcomes_are_tested_and_the_last_state_is_the_worst(exhibit):
    assert len(exhibit("outcomes differ").frame) == 7
    words = exhibit("in words").frame
    assert "MDS-UPDRS" in words["higher"][-1]
    assert "MDS-UPDRS" in words["lower"][0]


def test_the_states_hold_on_off_exams_held_out_people_and_pdbp(exhibit):
    tests = exhibit("Validation tests").frame
    motor = tests.filter(measure="MDS-UPDRS III")
    assert {"Training", "Held out", "OFF exams", "PDBP"} <= set(motor["sample"])
    assert motor["rank correlation with the state"].min() > 0.3
    assert tests.filter(measure="MDS-UPDRS II", sample="OFF exams").is_empty()  # it has no OFF version


def test_a_model_matches_itself_and_one_with_fewer_states(study, bundle, exhibit):
    assert exhibit("100% of visits agree").frame["the previous champion's state"].to_list() == ["1", "2", "3", "4"]
    other = fitted(study, num_states=2, features=["moca", "gds", "scopa_aut", "epworth"])
    matched = chapter(study, bundle, other)("previous champion").frame["the previous champion's state"]
    assert sorted(matched) == ["1", "2", "none", "none"]


def test_a_champion_of_other_measures_is_not_matched(study, bare, bundle):
    assert chapter(study, bundle, fitted(bare, cohorts=[], num_states=2))("previous champion") is None


@pytest.mark.parametrize("num_states", [1, 2, [1, 2, 3]])
def test_a_bare_source_gets_what_it_can_support(bare, num_states):
    exhibit = chapter(bare, fitted(bare, cohorts=[], num_states=num_states))
    assert exhibit("outcomes differ") is None
    assert (exhibit("Time to state 2") is None) == (num_states == 1)
    assert (exhibit("chose 2 states") is None) == isinstance(num_states, int)
    assert exhibit("in words").frame.select(pl.sum("visits")).item() == 90
