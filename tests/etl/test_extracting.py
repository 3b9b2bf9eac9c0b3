"""Exports, differences and clinical outcomes."""

import polars as pl
import pytest

from nigra.errors import InputError
from nigra.etl.diff import changed_visits, diff
from nigra.etl.export import export
from nigra.etl.ingest import ingest
from nigra.etl.wholeness import require_whole
from nigra.schemas.mapping_file import parse_mapping
from nigra.workspace import Workspace

MAPPING = b"""
source = "s"
time_unit = "years"
[[tables]]
participant = "id"
time = "t"
died = "died"
ledd = "ledd"
off = { hoehn_yahr = "off" }
on = { hoehn_yahr = "on" }
measures = { cognitive_state = "mind", mds_updrs_4_1 = "a", mds_updrs_4_2 = "b" }
"""
VISITS = """id,t,died,ledd,off,on,mind,a,b
1,0,yes,0,1,1,2,,
1,1,yes,300,4,3,3,3,3
1,2,yes,400,,2,3,3,2
2,0,no,0,1,,2,,
2,1,no,100,2,1,1,0,
"""


@pytest.fixture
def ingested(tmp_path):
    def ingested(text):
        (tmp_path / "a.csv").write_text(text)
        return ingest(Workspace.create(tmp_path / "workspace"), [tmp_path / "a.csv"], parse_mapping(MAPPING, ""))[0]

    return ingested


def test_an_export_has_one_state_and_describes_every_column(ingested):
    snapshot = ingested(VISITS)
    off, dictionary = export(snapshot, "off")
    assert off["hoehn_yahr"].to_list() == [1, 4, None, 1, 2]
    assert off["med_state"].to_list() == ["untreated", "off", None, "untreated", "off"]
    assert export(snapshot, "on")[0]["hoehn_yahr"].to_list() == [1, 3, 2, 1, 1]
    assert dictionary["column"].to_list() == off.columns
    assert dictionary["description"].str.len_chars().min() > 2
    assert "mds_updrs_4_1" in set(export(snapshot, "off", with_items=True)[0].columns) - set(off.columns)


def test_clinical_outcomes(ingested):
    table = export(ingested(VISITS), "off")[0]
    assert table.select("mci", "dementia", "dyskinesia", "hoehn_yahr_above_3", "death").to_dict(as_series=False) == {
        "mci": [True, False, False, False, False],
        "dementia": [False, True, None, False, False],
        "dyskinesia": [None, True, False, None, False],
        "hoehn_yahr_above_3": [False, True, False, False, False],
        "death": [False, False, True, False, False],
    }


def test_death_is_unknown_where_the_source_does_not_say(ingested):
    assert export(ingested(VISITS.replace("yes", "")), "off")[0]["death"].to_list() == [None, None, None, False, False]


def test_a_diff_counts_changes_and_not_moved_lines(ingested):
    old = ingested(VISITS)
    header, *rows = VISITS.replace("300,4,3", "350,5,").splitlines()
    new = ingested("\n".join([header, "3,0,no,,,,1,,", *reversed(rows), ""]))
    assert diff(old, new).drop("source").rows() == [
        ("participants", 1, 0, 0),
        ("visits", 1, 0, 1),
        ("cognitive_state", 1, 0, 0),
        ("hoehn_yahr", 0, 1, 1),
    ]
    changed = diff(old, new, in_detail=True).filter(pl.col("change") == "changed")
    assert changed["key"].to_list() == ["s:1:1 years", "s:1:1 years off"]
    assert diff(new, new).is_empty()


def test_values_that_trade_places_are_a_change(ingested):
    old, new = ingested(VISITS), ingested(VISITS.replace("300,4,3", "300,3,4"))
    assert diff(old, new).drop("source").rows() == [("hoehn_yahr", 0, 0, 2)]
    assert changed_visits(old, new).to_list() == ["s:1:1 years"]


def test_a_lost_exam_makes_a_download_incomplete_and_a_corrected_state_does_not(ingested):
    def download(exams):
        return ingested("\n".join([VISITS.splitlines()[0], *(f"{n},0,no,300,{exams},1,," for n in range(9)), ""]))

    both, off, on = download("3,2"), download("3,"), download(",3")
    require_whole(off, on, 0.05)
    with pytest.raises(InputError, match=r"lacks 9 values of hoehn_yahr \(50%\)"):
        require_whole(both, off, 0.05)
