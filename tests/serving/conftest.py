import pytest

from nigra import synth
from nigra.etl.ingest import ingest
from nigra.schemas.mapping import Mapping
from nigra.workspace import Workspace


@pytest.fixture(scope="session")
def grip_study(tmp_path_factory):
    """A function that makes a snapshot of one outcome, `grip(person, year)`, at one to five visits a person."""

    def make(num_people, grip):
        folder = tmp_path_factory.mktemp("bare")
        rows = [f"P{i},{year},{grip(i, year):.2f}" for i in range(num_people) for year in range(1 + i % 5)]
        (folder / "visits.csv").write_text("\n".join(["id,year,grip", *rows, ""]))
        table = {"participant": "id", "time": "year", "measures": {"grip": "grip"}}
        mapping = Mapping(source="bare", time_unit="years", concepts={"grip": {"worse": "higher"}}, tables=[table])
        return ingest(Workspace.create(folder / "workspace"), [folder / "visits.csv"], mapping)[0]

    return make


@pytest.fixture(scope="session")
def staged_study(tmp_path_factory):
    """A workspace of 150 synthetic people and a clinic, with a small LTJMM and HMM. Tests only add reports to it."""
    from nigra import synth
    from nigra.serving.training import train

    folder = tmp_path_factory.mktemp("staged")
    synth.write(folder / "raw", 150)
    workspace = Workspace.create(folder / "workspace")
    ingest(workspace, [folder / "raw" / "ppmi", folder / "raw" / "emr"])
    train(workspace, ["ltjmm"], {"method": "laplace", "outcomes": ["mds_updrs_total", "scopa_aut"]})
    train(workspace, ["hmm"], {"num_states": 2, "features": ["mds_updrs_3", "scopa_aut"], "contrast": None})
    return workspace


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A small synthetic PPMI, in a workspace that each module has to itself."""
    folder = tmp_path_factory.mktemp("study")
    synth.write(folder / "raw", 100)
    workspace = Workspace.create(folder / "workspace")
    return workspace, ingest(workspace, [folder / "raw/ppmi"])[0]
