"""Evaluation, the gates and `nigra models`, on one clinic and a second site."""

import io
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nigra.errors import ConvergenceError, InputError
from nigra.etl.ingest import ingest
from nigra.etl.snapshot import Snapshot
from nigra.serving.evaluation import Examination
from nigra.serving.registry import Registry
from nigra.serving.training import fit, retrain, train
from nigra.workspace import Workspace

BACKWARDS = {"lower_is_worse": ["stiffness"]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, download, quick_workspace):
    """ltjmm/1 and 2 are sound, and 3 has its outcomes the wrong way round."""
    folder = tmp_path_factory.mktemp("gates")
    workspace = quick_workspace(folder / "workspace")
    ingest(workspace, [download(folder / "clinic", 150)])
    ingest(workspace, [download(folder / "other", 30, 3)], name="other")
    for settings in ({}, {"seed": 1}, BACKWARDS):
        train(workspace, ["ltjmm"], settings)
    train(workspace, ["forecaster"], {})
    return workspace


@pytest.fixture
def registry(trained, tmp_path):
    return Registry(Workspace(shutil.copytree(trained.root, tmp_path / "workspace")))


def test_a_worse_candidate_stays_registered_with_the_reason(registry):
    versions = registry.versions().filter(model="ltjmm")
    assert versions.select("verdict", "champion").rows() == [
        ("promoted", False),
        ("promoted", True),
        ("refused", False),
    ]
    assert "significantly worse than ltjmm/2" in versions["reason"][2]
    assert versions["forecast_crps"][2] > 1.1 * versions["forecast_crps"][1]


def test_every_run_has_the_same_metrics_and_a_card(registry):
    runs = [registry.client.get_run(registry.find(name).run_id) for name in ("ltjmm/1", "ltjmm/3", "forecaster")]
    shared = [{key for key in run.data.metrics if key.endswith(("_crps", "_error", "_coverage"))} for run in runs]
    assert shared[0] == shared[1] == shared[2]
    assert {"last_value_crps", "external/other/forecast_error", "group/female/forecast_coverage"} < shared[0]
    assert [run.info.run_name for run in runs] == ["ltjmm/1", "ltjmm/3", "forecaster/1"]
    table = registry.evaluation(registry.find("ltjmm/1"))
    overall = table.filter(outcome="all", horizon="all", method="model")
    people = {(source, group): count for source, group, count in overall.select("tested_on", "group", "people").rows()}
    assert people["clinic", "all"] == people["clinic", "female"] + people["clinic", "male"] == 30
    assert [people["other", group] for group in ("all", "under 60", "60 to 69", "70 and over")] == [30, 10, 10, 10]
    assert overall["crps"][0] == runs[0].data.metrics["forecast_crps"]
    card = Path(registry.client.download_artifacts(runs[0].info.run_id, "model-card.md")).read_text()
    assert f"| all | model | 30 | {overall['error'][0]:.3g} (" in card
    assert "other: external validation" in card


@pytest.mark.parametrize("family", ["ltjmm", "hmm", "forecaster"])
def test_nothing_of_the_held_out_people_reaches_a_model_or_its_judges(registry, download, tmp_path, family):
    workspace = registry.workspace
    query = (
        "SELECT source_id FROM participants JOIN holdout USING (participant_id) WHERE held_out AND source = 'clinic'"
    )
    held_out = Snapshot.current(workspace).query(query).to_series().implode()
    path = download(tmp_path / "changed", 150) / "visits.csv"
    rows = pl.read_csv(path, skip_rows_after_header=2)
    is_changed = pl.col("id").is_in(held_out) & (pl.col("year") >= 2)
    doubled = (pl.when(is_changed).then(2 * pl.col(name)).otherwise(name).alias(name) for name in ("stiffness", "grip"))
    rows.write_csv(path)
    before, _ = ingest(workspace, [path.parent])
    rows.with_columns(doubled).write_csv(path)
    after, _ = ingest(workspace, [path.parent])

    records = [fit(snapshot, family, workspace.settings.train.get(family, {})) for snapshot in (before, after)]
    for number, record in enumerate(records):
        record.bundle.model.save(tmp_path / str(number))
    assert (tmp_path / "0/model.json").read_text() == (
        tmp_path / "1/model.json"
    ).read_text()  # it names its arrays' hash
    assert records[0].bundle.card.typical == records[1].bundle.card.typical
    old, new = (
        Examination(snapshot, each.bundle).held_out for snapshot, each in zip((before, after), records, strict=True)
    )
    assert not old["observed"].equals(new["observed"])
    assert_frame_equal(old.drop("observed", "crps"), new.drop("observed", "crps"))


def test_a_model_is_retrained_only_for_its_own_data_and_a_rollback_holds(registry, download, tmp_path):
    def latest():
        return str(retrain(registry, Snapshot.current(registry.workspace), "ltjmm"))

    registry.roll_back("ltjmm")
    ingest(registry.workspace, [download(tmp_path / "other", 40)], name="other")
    assert (latest(), str(registry.champion("ltjmm"))) == ("ltjmm/1", "ltjmm/1")
    for people, expected in ((160, "ltjmm/4"), (150, "ltjmm/5")):  # going back to an earlier download is a change too
        ingest(registry.workspace, [download(tmp_path / "clinic", people)])
        assert latest() == latest() == expected


def test_promoting_and_rolling_back_by_hand(registry):
    registry.promote(registry.find("ltjmm/3"))
    assert [str(registry.roll_back("ltjmm")) for _ in range(2)] == ["ltjmm/2", "ltjmm/1"]
    with pytest.raises(InputError, match="replaced no champion"):
        registry.roll_back("ltjmm")
    with pytest.raises(InputError, match="no version ltjmm/9"):
        registry.find("ltjmm/9")
    ((unsound, verdict),) = train(registry.workspace, ["hmm"], {"max_iterations": 1, "num_states": 12}).items()
    assert not verdict.promoted
    with pytest.raises(ConvergenceError, match="did not converge"):
        registry.promote(unsound)


def test_the_verdict_tells_of_lost_outcomes_and_a_damaged_champion_can_be_replaced(registry):
    ((version, verdict),) = train(registry.workspace, ["ltjmm"], {"outcomes": ["stiffness"]}).items()
    assert verdict.reason.endswith("It lacks grip, which ltjmm/2 has.")
    registry.promote(version)
    next((registry.workspace.root / "mlflow/artifacts" / version.run_id).rglob("*.npz")).write_bytes(b"")
    (verdict,) = train(registry.workspace, ["ltjmm"], {}).values()
    assert (verdict.promoted, verdict.reason) == (True, "It converged, and the files of ltjmm/4 are damaged.")


def test_the_commands(registry, run):
    def models(*words):
        return run(registry.workspace.root, "nigra", "models", *words, "--workspace", ".").stdout

    table = pl.read_csv(io.StringIO(models("compare", "ltjmm/3")))
    assert table["outcome"].to_list() == ["all", "grip", "stiffness"]
    assert table["difference_lower"][0] > 0
    assert table["other_crps"][0] == pytest.approx(registry.evaluation(registry.champion("ltjmm"))["crps"][0])
    assert models("promote", "ltjmm/1") == "ltjmm/1\n"
    assert pl.read_csv(io.StringIO(models("list"))).filter("champion", model="ltjmm")["version"].item() == 1
