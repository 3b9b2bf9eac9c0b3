"""One synthetic cohort in each of the studies' layouts gives the generator's truth wherever a layout has the value."""

import polars as pl
import polars.selectors as cs
import pytest

from nigra import synth
from nigra.synth.pdbp_files import as_exported, write_pdbp

KEYS = ["source_id", "label", "concept", "med_state"]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")
    truth = synth.write(folder, 120, seed=3)
    tables = {
        path.stem.removesuffix("_18Sep2025"): pl.read_csv(path, infer_schema=False)
        for path in folder.glob("ppmi/*/*.csv")
    }
    return truth, tables


def as_files(tables):
    return {f"{name}.csv": table.write_csv() for name, table in tables.items()}


def assert_values_are_true(source, truth, at_least):
    """Every value read is the true one, and `at_least` these concepts are read wherever they are known."""
    ours = source.observed().join(source.visits, "visit_id")
    ours = ours.join(source.participants, "participant_id").select(*KEYS, "value")
    expected = truth.observations.filter(pl.col("source") != "clinic").drop_nulls("value")
    both = ours.filter(pl.col("concept").is_in(expected["concept"].unique().implode()))
    both = both.join(expected, KEYS, how="full", nulls_equal=True, coalesce=True)
    assert both.filter(
        pl.col("value").is_not_null(), ~((pl.col("value") - pl.col("value_right")).abs() < 1e-9).fill_null(False)
    ).is_empty()
    assert set(at_least) <= set(both["concept"])
    assert both.filter(pl.col("concept").is_in(at_least), pl.col("value").is_null()).is_empty()


def doses(source, truth):
    visits = source.visits.join(source.participants, "participant_id")
    return visits.join(truth.visits.filter(pl.col("source") != "clinic"), ["source_id", "label"], suffix="_true")


def test_legacy_ppmi(cohort, read):
    truth, current = cohort
    tables = {name: table for name, table in current.items() if name != "Age_at_visit"}
    state = pl.coalesce(
        "PDSTATE",
        pl.col("PAG_NAME").replace_strict({"NUPDR3OF": "OFF", "NUPDR3ON": "ON", "NUPDRS3A": "ON"}, default=None),
    )
    tables["MDS-UPDRS_Part_III"] = current["MDS-UPDRS_Part_III"].select(
        cs.starts_with("NP3") - cs.by_name("NP3TOT", "NP3RIGRL"),
        *("PATNO", "EVENT_ID", "INFODT", "NHY"),
        PN3RIGRL="NP3RIGRL",
        PAG_NAME=pl.lit("NUPDRS3"),
        ON_OFF_DOSE=state.replace({"OFF": "1", "ON": "2"}),
        PD_MED_USE=pl.col("PDTRTMNT").replace("1", "5"),
    )
    categories = {"1": "PD", "2": "HC", "3": "SWEDD", "4": "PRODROMA"}
    tables["Participant_Status"] = current["Participant_Status"].select(
        "PATNO", "ENROLL_DATE", "ENROLL_STATUS", ENROLL_CAT=pl.col("COHORT").replace(categories)
    )
    gender = pl.col("SEX").replace({"0": "1", "1": "2"})
    tables["Demographics"] = current["Demographics"].select(
        "PATNO", GENDER=gender, BIRTHDT=pl.col("BIRTHDT").str.slice(3)
    )
    tables["Randomization_table"] = current["Demographics"].select("PATNO", "BIRTHDT", GENDER=gender, ENROLLDT="INFODT")
    for name, table in current.items():
        if "SCENT_01_CORRECT" in table.columns:
            scents = [
                [pl.col(f"SCENT_{10 * book + n:02}_CORRECT").cast(int) for n in range(1, 11)] for book in range(4)
            ]
            books = {f"UPSITBK{number}": pl.sum_horizontal(each) for number, each in enumerate(scents, 1)}
            tables[name] = table.select("PATNO", "EVENT_ID", "INFODT", **books)
        if "DATSCAN_DATE" in table.columns:
            tables[name] = table.select("PATNO", "EVENT_ID", cs.matches("CAUDATE|PUTAMEN").name.replace("DATSCAN_", ""))
    log = tables.pop("LEDD_Concomitant_Medication_Log")
    tables["Concomitant_Medications"] = log.select(
        *("PATNO", "STARTDT", "STOPDT", "LEDD"),
        CMTRT="LEDTRT",
        CMDOSE=pl.col("LEDDSTRMG").cast(float) * pl.col("LEDDOSE").cast(float),
        CMDOSU=pl.lit("MG"),
        CMDOSFRQ=pl.col("LEDDOSFRQ").replace({"1": "QD", "2": "BID", "3": "TID", "4": "QID", "5": "5X/DAY"}),
    )
    tables["Concomitant_Medication_Log"] = tables["Concomitant_Medications"].drop("LEDD")
    source = read(as_files(tables)).source
    assert_values_are_true(source, truth, ["mds_updrs_total", "upsit", "sbr_striatum", "moca"])
    visits = doses(source, truth)
    assert visits["ledd"].to_list() == pytest.approx(visits["ledd_true"].to_list())
    assert visits["age"].to_list() == pytest.approx(visits["age_true"].to_list())
    people = source.participants.join(truth.participants.filter(source="ppmi"), "source_id")
    assert people.select("sex", "cohort").rows() == people.select("sex_right", "cohort_right").rows()


def curated_cut(truth):
    values = truth.observations.filter(source="ppmi")
    names = {
        "mds_updrs_3": "updrs3_score",
        "mds_updrs_2": "updrs2_score",
        "moca": "moca",
        "rbdsq": "rem",
        "hoehn_yahr": "NHY",
    }
    values = values.filter(pl.col("concept").is_in(list(names))).with_columns(column=pl.col("concept").replace(names))
    # An untreated exam stands under both headings.
    on = values.filter(pl.col("med_state").is_in(["on", "untreated"])).with_columns(column=pl.col("column") + "_on")
    wide = pl.concat([values.filter(pl.col("med_state").ne_missing("on")), on]).pivot(
        "column", index=["source_id", "label"], values="value"
    )
    visits = truth.visits.filter(source="ppmi").join(wide, ["source_id", "label"])
    return visits.select(
        pl.col(wide.columns[2:]),
        PATNO="source_id",
        EVENT_ID="label",
        age_at_visit="age",
        LEDD="ledd",
        PDTRTMNT=(pl.col("ledd") > 0).cast(int),
    )


def test_curated_cut(cohort, read):
    truth, _ = cohort
    cut = curated_cut(truth).filter(~pl.col("EVENT_ID").is_in(["ST", "U01"]))
    source = read({"cut.csv": cut.write_csv(null_value=".")}).source
    scheduled = truth.lazy_observations.filter(~pl.col("label").is_in(["ST", "U01"]))
    assert_values_are_true(
        source, synth.Truth(truth.participants, truth.visits, scheduled), ["mds_updrs_3", "hoehn_yahr", "moca", "rbdsq"]
    )
    visits = doses(source, truth)
    assert visits["ledd"].to_list() == pytest.approx(visits["ledd_true"].to_list())


def test_the_curated_cut_beside_the_download_changes_nothing(cohort, read):
    truth, tables = cohort
    cut = curated_cut(truth).with_columns(pl.col("moca") - 1, pl.col("LEDD") * 2)
    assert read(as_files(tables | {"cut": cut})).content() == read(as_files(tables)).content()


def test_pdbp(read, tmp_path):
    study, clinic = synth._draw(120, seed=3)
    write_pdbp(study, tmp_path)
    source = read({path.name: path.read_bytes() for path in tmp_path.glob("*.csv")}).source
    truth = as_exported(synth.truth_of(study, clinic))
    assert_values_are_true(source, truth, ["moca", "epworth", "upsit"])
    assert source.observed(["mds_updrs_total"]).height > 1000
    visits = doses(source, truth)
    known = visits.drop_nulls("ledd")
    assert known["ledd"].to_list() == pytest.approx(known["ledd_true"].to_list())
    # Only five doses a day, for which the form has no value, leave a dose unknown.
    assert visits.filter(pl.col("ledd").is_null())["ledd_true"].ge(750).all()


def test_amp_pd(cohort, read):
    truth, _ = cohort
    observed = truth.observations.filter(pl.col("concept").str.contains("mds_updrs_3_"), source="ppmi")
    item = pl.col("concept").str.extract_groups(r"_3_(\d+)(\w?)$").struct
    observed = observed.with_columns(column=pl.format("code_upd23{}{}_topic", item[0].str.zfill(2), item[1]))
    exams = observed.pivot("column", index=["source_id", "label", "med_state"], values="value")
    exams = exams.join(truth.visits.filter(source="ppmi"), ["source_id", "label"]).select(
        cs.starts_with("code_"),
        participant_id="source_id",
        visit_name="label",
        visit_month=(12 * pl.col("years")).round(),
        upd23a_medication_for_pd=pl.col("med_state").replace_strict({"untreated": "No"}, default="Yes"),
        upd23b_clinical_state_on_medication=pl.col("med_state").replace_strict(
            {"on": "On", "off": "Off"}, default=None
        ),
    )
    assert_values_are_true(read({"a.csv": exams.write_csv()}).source, truth, ["mds_updrs_3"])
