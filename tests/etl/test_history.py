"""New files joined to what the warehouse knows."""

import polars as pl
import pytest

from nigra.etl.harmonise import harmonise
from nigra.etl.ingest import ingest, read_sources
from nigra.etl.load import load_cohort
from nigra.etl.read.files import find_files
from nigra.workspace import Workspace

EXAMS = "PATNO,EVENT_ID,INFODT,PDSTATE,PDTRTMNT,NP3TOT\n"
LOG = "PATNO,LEDTRT,STARTDT,STOPDT\n"
AZILECT, SINEMET = "1,Azilect 1 mg daily,03/2015,\n", "1,Sinemet 25/100 2 tabs tid,06/2015,\n"


@pytest.fixture
def joined(tmp_path):
    def written(name, exams, log):
        (tmp_path / name).mkdir()
        (tmp_path / name / "exams.csv").write_text(EXAMS + exams)
        (tmp_path / name / "log.csv").write_text(LOG + log)
        return [tmp_path / name]

    stored = written("old", "1,BL,01/2015,,0,33\n1,V04,01/2016,OFF,1,40\n", AZILECT + SINEMET)
    history = load_cohort(ingest(Workspace.create(tmp_path / "workspace"), stored)[0], "ppmi", pl.Series(["ppmi:1"]))
    return lambda *new: harmonise(read_sources(find_files(written("new", *new)), None)[0], "jost2023", history)


@pytest.mark.parametrize(
    ("log", "ledd"),
    [(AZILECT + SINEMET, 700), (AZILECT + SINEMET.replace(",\n", ",06/2016\n"), 100), (AZILECT, None), ("", None)],
)
def test_a_new_dose_is_known_only_if_every_stored_prescription_is_repeated(joined, log, ledd):
    assert joined("1,V06,01/2017,ON,1,30\n", log).visits["ledd"].to_list() == [0, 700, ledd]


def test_a_new_exam_replaces_one_that_it_contradicts_and_adds_to_one_that_it_does_not(joined):
    source = joined("1,BL,01/2015,ON,1,99\n1,V04,01/2016,ON,1,20\n", "")
    assert source.visits["ledd"].to_list() == [None, 700]
    observed = source.observed(["mds_updrs_3"])
    assert sorted(observed.select("visit_id", "med_state", "value").rows()) == [
        ("ppmi:1:BL", "on", 99),
        ("ppmi:1:V04", "off", 40),
        ("ppmi:1:V04", "on", 20),
    ]
