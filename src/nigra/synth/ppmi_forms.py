"""Each form's columns in PPMI's current layout: points go back to the raw answers that earn them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl
from numpy.random import Generator

from nigra.synth import motor
from nigra.synth.draws import chance, numbered
from nigra.synth.truth import moca_total, total

MOTOR, NON_MOTOR = "Motor___MDS-UPDRS", "Non-motor_Assessments"
PART_1_RATER = "NP1COG NP1HALL NP1DPRS NP1ANXS NP1APAT NP1DDS"
PART_1_PATIENT = "NP1SLPN NP1SLPD NP1PAIN NP1URIN NP1CNST NP1LTHD NP1FATG"
PART_2 = "NP2SPCH NP2SALV NP2SWAL NP2EAT NP2DRES NP2HYGN NP2HWRT NP2HOBB NP2TURN NP2TRMR NP2RISE NP2WALK NP2FREZ"
PART_3 = """NP3SPCH NP3FACXP NP3RIGN NP3RIGRU NP3RIGLU NP3RIGRL NP3RIGLL NP3FTAPR NP3FTAPL NP3HMOVR NP3HMOVL NP3PRSPR
    NP3PRSPL NP3TTAPR NP3TTAPL NP3LGAGR NP3LGAGL NP3RISNG NP3GAIT NP3FRZGT NP3PSTBL NP3POSTR NP3BRADY NP3PTRMR NP3PTRML
    NP3KTRMR NP3KTRML NP3RTARU NP3RTALU NP3RTARL NP3RTALL NP3RTALJ NP3RTCON"""
PART_4 = "NP4WDYSK NP4DYSKI NP4OFF NP4FLCTI NP4FLCTX NP4DYSTN"
MOCA = """MCAALTTM MCACUBE MCACLCKC MCACLCKN MCACLCKH MCALION MCARHINO MCACAMEL MCAFDS MCABDS MCAVIGIL MCASER7 MCASNTNC
    MCAVF MCAABSTR MCAREC1 MCAREC2 MCAREC3 MCAREC4 MCAREC5 MCADATE MCAMONTH MCAYR MCADAY MCAPLACE MCACITY"""
HVLT = "HVLTRT1 HVLTRT2 HVLTRT3 HVLTRDLY HVLTREC HVLTFPRL HVLTFPUN"
GDS = """GDSSATIS GDSDROPD GDSEMPTY GDSBORED GDSGSPIR GDSAFRAD GDSHAPPY GDSHLPLS GDSHOME GDSMEMRY GDSALIVE GDSWRTLS
    GDSENRGY GDSHOPLS GDSBETER"""
GDS_REVERSED = (1, 5, 7, 11, 13)
STAI_REVERSED = (1, 2, 5, 8, 10, 11, 15, 16, 19, 20, 21, 23, 26, 27, 30, 33, 34, 36, 39)
RBDSQ = "DRMVIVID DRMAGRAC DRMNOCTB SLPLMBMV SLPINJUR DRMVERBL DRMFIGHT DRMUMV DRMOBJFL MVAWAKEN DRMREMEM SLPDSTRB"
RBDSQ_CONDITIONS = "STROKE HETRA PARKISM RLS NARCLPSY DEPRS EPILEPSY BRNINFM CNSOTH"
QUIP_PAIRS = (("TMGAMBLE", "CNTRLGMB"), ("TMSEX", "CNTRLSEX"), ("TMBUY", "CNTRLBUY"), ("TMEAT", "CNTRLEAT"))

type Cells = dict[str, pl.Expr]


class Page(NamedTuple):
    """A file of the download, and the study's form that fills it."""

    form: str
    stem: str
    name: str
    cells: Cells


def renamed(names: str, items: Iterable[str]) -> Cells:
    """The items, under the names that are listed in the same order."""
    return {name: pl.col(item) for name, item in zip(names.split(), items, strict=True)}


def pages(rng: Generator, forms: dict[str, pl.DataFrame]) -> Iterator[Page]:
    """Every form but Part III. Cells may read the person's `sex` and `education`."""
    one = pl.lit(1)
    part_1 = list(motor.PART_1)
    for form, stem, name, names, items, summed in (
        ("part_1", "MDS-UPDRS_Part_I", "NUPDRS1", PART_1_RATER, part_1[:6], "NP1RTOT"),
        ("part_1", "MDS-UPDRS_Part_I_Patient_Questionnaire", "NUPDRS1P", PART_1_PATIENT, part_1[6:], "NP1PTOT"),
        ("part_2", "MDS_UPDRS_Part_II__Patient_Questionnaire", "NUPDRS2P", PART_2, list(motor.PART_2), "NP2PTOT"),
    ):
        yield Page(form, f"{MOTOR}/{stem}", name, {"NUPSOURC": one, **renamed(names, items), summed: total(items)})
    part_4 = renamed(PART_4, motor.PART_4) | {"NP4TOT": total(motor.PART_4)}
    yield Page("part_4", f"{MOTOR}/MDS-UPDRS_Part_IV__Motor_Complications", "NUPDRS4", part_4)
    stem = f"{MOTOR}/Modified_Schwab___England_Activities_of_Daily_Living"
    yield Page("schwab_england", stem, "MODSEADL", {"MSEADLG": pl.col("schwab_england")})

    words = pl.col("moca_14") * 8 + 4 + pl.col("person") % 7
    moca = renamed(MOCA, numbered("moca_", 26)) | {"MCAVFNUM": words, "MCATOT": moca_total()}
    recall = [*numbered("trial_", 3), "delayed", "recognised", "related_false", "unrelated_false"]
    state = pl.col("cognitive_state")
    judgement = {"PTCGBOTH": one, "COGDECLN": (state > 1).cast(int), "FNCDTCOG": (state > 2).cast(int)}
    sleepiness = renamed(" ".join(numbered("ESS", 8)), numbered("epworth_", 8))
    scents = {f"SCENT_{n:02}_CORRECT": pl.col(f"upsit_{n}") for n in range(1, 41)}
    smell = scents | {"TOTAL_CORRECT": total(numbered("upsit_", 40)), "UPSITFORM": one}
    for form, stem, name, cells in (
        ("moca", "Montreal_Cognitive_Assessment__MoCA_", "MOCA", moca),
        ("hvlt", "Hopkins_Verbal_Learning_Test_-_Revised", "HVLT", renamed(HVLT, recall) | {"HVLTVRSN": one}),
        ("benton", "Benton_Judgement_of_Line_Orientation", "LINEORNT", _benton()),
        ("semantic_fluency", "Modified_Semantic_Fluency", "SFT", {"VLTANIM": pl.col("semantic_fluency")}),
        ("lns", "Letter_-_Number_Sequencing", "LNSPD", _letter_number()),
        ("sdmt", "Symbol_Digit_Modalities_Test", "SDM", {"SDMTOTAL": pl.col("sdmt"), "SDMTVRSN": one}),
        ("gds", "Geriatric_Depression_Scale__Short_Version_", "GDSSHORT", _depression()),
        ("stai", "State-Trait_Anxiety_Inventory", "STAI", _anxiety()),
        ("scopa_aut", "SCOPA-AUT", "SCOPAAUT", _autonomic(rng, forms["scopa_aut"].height)),
        ("rbdsq", "REM_Sleep_Behavior_Disorder_Questionnaire", "REMSLEEP", _dream_enactment()),
        ("epworth", "Epworth_Sleepiness_Scale", "EPWORTH", {"PTCGBOTH": one} | sleepiness),
        ("quip", "QUIP-Current-Short", "QUIPCS", _impulses(rng, forms["quip"].height)),
        ("upsit", "University_of_Pennsylvania_Smell_Identification_Test_UPSIT", "UPSIT", smell),
        ("cognitive_state", "Cognitive_Categorization", "COGCATG", judgement | {"COGSTATE": state, "COGDXCL": one}),
    ):
        yield Page(form, f"{NON_MOTOR}/{stem}", name, cells)


def _benton() -> Cells:
    """The odd and the even items take turns from year to year."""
    half = ((pl.col("month") + 6) // 12 + 1) % 2
    items = {f"BJLOT{n}": pl.when(half == n % 2).then(f"benton_{(n + 1) // 2}") for n in range(1, 31)}
    score = total(numbered("benton_", 15))
    return items | {"JLO_TOTRAW": score, "JLO_TOTCALC": 2 * score}


def _letter_number() -> Cells:
    """The spans after a failed one are not given."""
    items = numbered("lns_", 21)
    cells = {}
    for place, item in enumerate(items):
        span, trial = divmod(place, 3)
        given = total(items[3 * span - 3 : 3 * span]) > 0 if span else pl.lit(True)
        cells[f"LNS{span + 1}{'ABC'[trial]}"] = pl.when(given).then(item)
    return cells | {"LNS_TOTRAW": total(items)}


def _depression() -> Cells:
    points = renamed(GDS, numbered("gds_", 15)).items()
    return {name: 1 - point if n in GDS_REVERSED else point for n, (name, point) in enumerate(points, 1)}


def _anxiety() -> Cells:
    points = {n: pl.col(f"stai_{n}") for n in range(1, 41)}
    return {f"STAIAD{n}": 4 - point if n in STAI_REVERSED else 1 + point for n, point in points.items()}


def _autonomic(rng: Generator, size: int) -> Cells:
    """A 9 is worth 3 in the bladder items (a catheter) and 0 in the sexual ones (not applicable)."""
    cells = {"PTCGBOTH": pl.lit(1)}
    nine = chance(rng, size, 0.15)
    for number in range(1, 26):
        point = pl.col(f"scopa_aut_{number if number < 24 else number - 2}")
        if number >= 22:
            asked = pl.col("sex") == ("male" if number < 24 else "female")
            point = pl.when(asked).then(pl.when(nine & (point == 0)).then(9).otherwise(point))
        elif 8 <= number <= 13:
            point = pl.when(nine & (point == 3)).then(9).otherwise(point)
        cells[f"SCAU{number}"] = point
    return cells


def _dream_enactment() -> Cells:
    conditions = dict.fromkeys(RBDSQ_CONDITIONS.split(), pl.lit(0))
    conditions |= {"PARKISM": pl.col("parkinsonism"), "DEPRS": pl.col("depression")}
    return {"PTCGBOTH": pl.lit(1)} | renamed(RBDSQ, numbered("rbdsq_", 12)) | conditions


def _impulses(rng: Generator, size: int) -> Cells:
    """Either question of a pair, or both, earns its point."""
    cells = {"PTCGBOTH": pl.lit(1)}
    for number, (urge, control) in enumerate(QUIP_PAIRS, 1):
        point, first = pl.col(f"quip_{number}"), chance(rng, size, 0.7)
        cells |= {urge: point * first, control: point * (~first | chance(rng, size, 0.4))}
    unscored = dict.fromkeys(("TMDISMED", "CNTRLDSM"), pl.lit(0))
    return cells | renamed("TMTORACT TMTMTACT TMTRWD", numbered("quip_", 7)[4:]) | unscored
