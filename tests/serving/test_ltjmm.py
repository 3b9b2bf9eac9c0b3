import numpy as np
import pytest

from nigra.errors import InputError, UnsupportedDataError
from nigra.serving import training
from nigra.serving.recipes.ltjmm import PRESETS
from nigra.serving.registry import Registry
from nigra.serving.report import ltjmm
from nigra.serving.report.parts import Plot
from nigra.serving.report.scored import Scored

QUICK = {"method": "laplace", "draws": 100}


@pytest.fixture(scope="module")
def bare(grip_study):
    """Twenty people with one outcome and no group, age or sex. Some have one visit."""
    rng = np.random.default_rng(0)
    return grip_study(20, lambda person, year: rng.normal(person + year))


def chapter(snapshot, **settings):
    """Each exhibit by its caption."""
    bundle = training.fit(snapshot, "ltjmm", QUICK | settings).bundle
    return {exhibit.caption: exhibit for exhibit in ltjmm.exhibits(Scored(snapshot, bundle))}


def count(exhibits, words):
    return sum(words in caption for caption in exhibits)


@pytest.mark.parametrize(("preset", "size"), [("paper8", 8), ("paper17", 17)])
def test_presets(study, preset, size):
    model = training.fit(study[1], "ltjmm", QUICK | {"preset": preset, "effects": "independent"}).bundle.model
    assert len(set(model.outcomes)) == size
    assert model.outcomes == list(PRESETS[preset])
    assert {"moca", "upsit", "sbr_striatum"} & set(model.outcomes) <= set(model.lower_is_worse)


def test_presets_that_cannot_be_used(study, bare):
    for settings, message in [
        ({"preset": "paper9"}, "paper8 or paper17"),
        ({"preset": ["paper8"]}, "paper8 or paper17"),
        ({"preset": "paper8", "outcomes": ["moca"]}, "keep one"),
    ]:
        with pytest.raises(InputError, match=message):
            training.fit(study[1], "ltjmm", settings)
    with pytest.raises(UnsupportedDataError, match="no outcome of paper8"):
        training.fit(bare, "ltjmm", {"preset": "paper8"})


def test_the_plain_and_the_heterogeneous_model_stand_side_by_side_in_mlflow(study):
    workspace, settings = study[0], QUICK | {"outcomes": ["mds_updrs_total", "sbr_striatum"]}
    versions = [training.train(workspace, ["ltjmm"], settings | more) for more in ({}, {"variance_covariates": []})]
    full, plain = (Registry(workspace).client.get_run(version.run_id).data for (version,) in versions)
    assert plain.params["variance_covariates"] == "[]" != full.params["variance_covariates"]
    assert full.metrics["parameters"] == plain.metrics["parameters"] + 2
    for name in ("waic", "looic", "person_looic"):
        assert 0 < abs(full.metrics[name] - plain.metrics[name]) < full.metrics[f"{name}_se"]


def test_the_chapter_has_every_kind_of_exhibit_of_the_paper(study):
    exhibits = chapter(study[1])
    kinds = "at baseline|Percentiles|of each measure over all visits.|Spearman|50 people|Posterior means|Tau"
    kinds += "|People's time shifts|random slopes|(dots)|The observed|The predicted|Long-term|draws|shares of people"
    assert [words for words in kinds.split("|") if count(exhibits, words) != 1] == []
    (percentiles,) = (table.frame for caption, table in exhibits.items() if "Percentiles" in caption)
    assert set(percentiles["outcome"]) == set(PRESETS["paper17"])


@pytest.mark.parametrize(
    ("settings", "left_out"),
    [
        ({"transform": None, "effects": "independent"}, ["Long-term", "random slopes"]),
        ({"covariates": ["age"], "variance_covariates": [], "cohorts": ["patient"]}, ["median control"]),
    ],
)
def test_the_chapter_follows_the_settings(study, settings, left_out):
    exhibits = chapter(study[1], outcomes=["mds_updrs_total", "moca"], **settings)
    assert count(exhibits, "People's time shifts") == 1
    assert not any(count(exhibits, words) for words in left_out)


def test_the_chapter_of_a_bare_source(bare):
    exhibits = chapter(bare)
    assert (count(exhibits, "Long-term"), count(exhibits, "order"), count(exhibits, "orrelation")) == (1, 0, 0)
    assert sum(isinstance(exhibit, Plot) for exhibit in exhibits.values()) == 7
