import polars as pl
import pytest

from nigra import synth
from nigra.etl.ingest import ingest
from nigra.models import IRTLED
from nigra.models.irt.exams import MDS_NONTREMOR_ITEMS, MDS_TREMOR_ITEMS
from nigra.schemas.instruments import mds_updrs, updrs
from nigra.schemas.mapping import Mapping
from nigra.serving import training
from nigra.serving.report import irt_led
from nigra.serving.report.parts import Plot
from nigra.serving.report.scored import Scored
from nigra.workspace import Workspace

ITEM_FIGURES = ["Principal components", "The items, clustered", "Item curves", "Mirror plots", "Correlations of the"]
DOSE_FIGURES = ["Left: the doses", "Prescribed against predicted"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("irt")
    synth.write(folder / "raw", 450)
    return ingest(Workspace.create(folder / "workspace"), [folder / "raw"])[0]


@pytest.fixture(scope="module")
def two_sites(tmp_path_factory):
    """One untreated exam each, and no age or later dose. The south rates speech a point higher."""
    folder = tmp_path_factory.mktemp("sites")
    workspace = Workspace.create(folder / "workspace")
    for seed, source in enumerate(["north", "south"]):
        exams = IRTLED.published().simulate(120, seed=seed).filter(years=0)
        exams = exams.with_columns((pl.col("updrs_18") + seed).clip(0, 4), diagnosis=pl.lit("patient"))
        exams.write_csv(path := folder / f"{source}.csv")
        table = {"participant": "participant_id", "time": "years", "ledd": "ledd", "cohort": "diagnosis"}
        table["measures"] = {name: name for name in updrs.ITEMS}
        snapshot = ingest(workspace, [path], Mapping(source=source, time_unit="years", tables=[table]))[0]
    return snapshot


def chapter(snapshot, **settings):
    return [*irt_led.exhibits(Scored(snapshot, training.fit(snapshot, "irt-led", settings).bundle))]


def find(exhibits, opening):
    (found,) = [exhibit for exhibit in exhibits if exhibit.caption.startswith(opening)]
    return found


@pytest.mark.parametrize(("source", "items"), [("clinic", 14), ("ppmi", 18)])
def test_the_chapter_has_the_papers_exhibits(study, source, items):
    exhibits = chapter(study, source=source, dose_model="search")
    assert all(isinstance(find(exhibits, opening), Plot) for opening in ITEM_FIGURES + DOSE_FIGURES)
    assert find(exhibits, "Item fit").frame.height == items
    assert find(exhibits, "Forecasts from").frame["group"].to_list() == ["trained on", "held out"]
    objectives = (find(exhibits, opening).frame["objective"][0] for opening in ("The covariate s", "The paper's three"))
    assert len(set(objectives)) == 1  # both start from Model 1
    if source == "ppmi":
        assert "control" in find(exhibits, "Differential item functioning between diagnostic groups").caption
        assert "pdbp" in find(exhibits, "Differential item functioning between sources").caption
        assert find(exhibits, "Severities by time").frame.filter(dimension="Non-tremor")["change"][-1] > 0


def test_either_side_of_the_body_raises_the_severity(study):
    bundle = training.fit(study, "irt-led", {"source": "ppmi"}).bundle
    assert set(bundle.card.selection.concepts) == set(mds_updrs.PART_3)
    assert bundle.model.tremor_items == [*MDS_TREMOR_ITEMS]
    assert bundle.model.nontremor_items == [*MDS_NONTREMOR_ITEMS]
    well = dict.fromkeys(mds_updrs.PART_3, 0) | {"years": 0.0, "cohort": "patient"}
    exams = [
        well | {name: 2 for name, topic in mds_updrs.PART_3.items() if side in topic} | {"participant_id": side}
        for side in ("neither", "left", "right")
    ]
    for neither, left, right in bundle.predict(pl.DataFrame(exams)).select("tremor_severity", "nontremor_severity"):
        assert left == right > neither + 1
    assert "lowers the severity" not in bundle.model.convergence_


def test_the_33_scores_can_be_fitted_one_by_one_with_a_warning(study):
    tremor = [name for name in mds_updrs.PART_3 if name in mds_updrs.TREMOR_ITEMS]
    settings = {"tremor_items": tremor, "nontremor_items": [name for name in mds_updrs.PART_3 if name not in tremor]}
    bundle = training.fit(study, "irt-led", settings | {"source": "ppmi"}).bundle
    assert "A worse rating lowers the severity on mds_updrs_3_" in bundle.model.convergence_
    assert find([*irt_led.exhibits(Scored(study, bundle))], "Item fit").frame.height == 33


def test_a_bare_source_keeps_its_item_exhibits_and_shows_a_biased_item(two_sites):
    exhibits = chapter(two_sites, source="north")
    figures = [exhibit.caption for exhibit in exhibits if isinstance(exhibit, Plot)]
    assert all(map(str.startswith, figures, [*ITEM_FIGURES, "The two severities"], strict=True))
    assert len(figures) == len(ITEM_FIGURES) + 1
    table = find(exhibits, "Differential item functioning between sources (north 120, south 120)").frame
    assert table.sort("chi_square").select("item", "q_value").row(-1) == ("18: speech", "< 0.001")
