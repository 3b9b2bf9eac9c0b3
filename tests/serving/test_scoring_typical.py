"""Batches that are, and are not, like the training visits."""

import numpy as np
import polars as pl
import pytest

from nigra.schemas.concept import OwnConcept
from nigra.schemas.selection import Selection
from nigra.serving.bundle import Card
from nigra.serving.typical import describe
from nigra.serving.vetting import Scales, Vetted

SELECTION = Selection(concepts=("score", "marker", "rare_item", "at_baseline"), states=("off",))
SCALES = Scales.of(dict.fromkeys(SELECTION.concepts, OwnConcept()))


def population(num_people, seed):
    """Patients who worsen and controls who do not, with measures that are skewed, tied and mostly missing."""
    rng = np.random.default_rng(seed)
    person = np.arange(num_people).repeat(rng.integers(1, 9, num_people))
    years = np.arange(len(person)) - np.searchsorted(person, person)
    is_patient, own = rng.random(num_people)[person] < 0.7, rng.normal(size=num_people)[person]
    noise = rng.normal(size=(3, len(person)))
    columns = {
        "participant_id": person,
        "years": years,
        "cohort": np.where(is_patient, "patient", "control"),
        "baseline_age": rng.uniform(40, 80, num_people)[person],
        "score": 20 + 5 * own + is_patient * (10 + 2 * years) + noise[0],
        "marker": np.where(rng.random(len(person)) < 0.5, np.exp(own + noise[1] / 3), np.nan),
        "rare_item": own + noise[2] > 2.5,
        "at_baseline": np.where(years == 0, own, np.nan),
    }
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def typical():
    return describe(population(600, 0), SELECTION)


def counts(typical, visits):
    return typical.count(Vetted.of(visits, SCALES), np.arange(len(visits)))


@pytest.mark.parametrize("num_trained", [40, 600])
def test_samples_of_the_training_population_are_not_flagged(num_trained):
    for seed, size in enumerate([1, 2, 5, 10, 30, 100, 300, 1000, 20_000] * 2):
        typical, batch = describe(population(num_trained, 100 + seed), SELECTION), population(size, seed)
        parts = [batch.filter(years=0), batch.filter(years=6), batch.filter(cohort="control"), batch.drop("cohort")]
        for sample in (batch, batch.sample(fraction=0.2, seed=0), *parts):
            assert typical.differences(counts(typical, sample)) == []


@pytest.mark.parametrize(
    ("change", "size", "verdict"),
    [
        (pl.col("marker") * 1000, 40, "marker is higher than in training"),
        (pl.col("marker") / 1000, 40, "marker is lower than in training"),
        (pl.col("score") + 6, 400, "score is higher than in training"),
        (pl.col("baseline_age") - 25, 100, "baseline_age is lower than in training"),
        (pl.lit(None).alias("score"), 100, "score is missing far more often than in training"),
    ],
)
def test_a_changed_measure_is_named(typical, change, size, verdict):
    assert typical.differences(counts(typical, population(size, 1).with_columns(change))) == [verdict]


def test_the_counts_of_shuffled_parts_add_up(typical):
    batch = population(300, 2)
    whole = counts(typical, batch)
    parts = batch.sample(fraction=1, shuffle=True, seed=0).with_columns(part=pl.col("participant_id") % 2)
    first, second = (counts(typical, part) for part in parts.partition_by("part"))
    assert (first + second).people == whole.people
    np.testing.assert_equal((first + second).cells, whole.cells)


def test_a_card_keeps_the_figures_and_nobodys_value(typical):
    card = Card(family="ltjmm", selection=SELECTION, scored_cohorts=(), typical=typical)
    assert Card.model_validate_json(card.model_dump_json()) == card
    assert Card.model_validate_json(card.model_dump_json(exclude={"typical"})).typical is None
    few = describe(population(20, 0), SELECTION)
    assert (few.cuts, few.groups) == ({}, [])
    assert few.differences(counts(few, population(100, 0))) == []
