"""The levodopa equivalent daily dose over time, and how the last visit's adds up."""

from math import isclose
from typing import Any

import polars as pl
from matplotlib.axes import Axes

from nigra.errors import UnsupportedDataError
from nigra.etl.ledd.regimen import totals
from nigra.schemas.drugs import CLASSES, FACTORS, TRIPLE
from nigra.serving.report.drawing import small_panels
from nigra.serving.report.parts import BLUE, Plot, Table
from nigra.serving.report.person.person import SINCE, Person, Section

_SHARES = {"comt": "COMT inhibition, on the levodopa", "istradefylline": "Istradefylline, on the levodopa"}


def section(person: Person) -> Section:
    visits, drugs = person.visits, person.cohort.medications.sort("start", "file", "line")
    if not (visits["ledd"].count() or visits["ledd_known"].sum() or drugs.height):
        raise UnsupportedDataError("Nothing is recorded of this person's medication, so their dose is unknown.")
    last = visits.row(-1, named=True)
    if last["ledd"] is None:
        headline = "LEDD at the last visit is unknown"
        headline += f"; its known part is {last['ledd_known']:,.0f} mg." if last["ledd_known"] else "."
    else:
        headline = (
            f"LEDD at the last visit: {last['ledd']:,.0f} mg." if last["ledd"] else "Untreated at the last visit."
        )
    exhibits: list[Plot | Table] = []
    if visits.height > 1 and visits["ledd_known"].sum():
        exhibits.append(_course(visits))
    if (taken := _taken(drugs, last["time"])).height and last["ledd"] != 0:
        exhibits.append(_working(taken, last, person.scheme))
    if drugs.height:
        exhibits.append(Table("Every prescription", _prescriptions(drugs), folded=True))
    lead = headline + f" LEDD is the levodopa equivalent daily dose, by the {person.scheme} factors." * bool(exhibits)
    return Section(headline, lead, [], exhibits)


def _course(visits: pl.DataFrame) -> Plot:
    partial = visits.filter(pl.col("ledd").is_null(), pl.col("ledd_known") > 0)

    def paint(panel: Axes, _: str) -> None:
        panel.plot(visits["years"], visits["ledd"], "o-", color=BLUE, ms=3.5, lw=0.9, clip_on=False)
        if partial.height:
            panel.plot(partial["years"], partial["ledd_known"], "^", color=BLUE, mfc="white", ms=5, label="at least")
        panel.set_ylim(0)

    caption = "LEDD at each visit." + " A gap is an unknown dose." * visits["ledd"].has_nulls()
    return small_panels(caption, {"ledd": "LEDD, mg"}, paint, SINCE)


def _taken(drugs: pl.DataFrame, time: float | None) -> pl.DataFrame:
    """The prescriptions at `time`. One that changes just then counts as the new one."""
    start, stop, kind = pl.col("start"), pl.col("stop"), pl.col("drug").replace(CLASSES)
    starts = (start == time) & (pl.col("status") != "apart") & (stop > time)
    return drugs.filter(start <= time, stop >= time).remove((stop == time) & starts.any().over(kind))


def _working(taken: pl.DataFrame, visit: dict[str, Any], scheme: str) -> Table:
    has_entacapone = (pl.col("drug") == TRIPLE) & (pl.col("form") != "intestinal_gel")
    entacapone = FACTORS["entacapone", "immediate_release"].under(scheme)
    share = pl.when(rule="comt").then("factor").when(has_entacapone).then(entacapone).otherwise(0.0)
    terms = totals(taken.with_columns(comt_share=share), "participant_id").row(0, named=True)
    rows = [(drug["text"], _step(drug), _adds(drug)) for drug in taken.iter_rows(named=True)]
    bases = {"comt": terms["levodopa"], "istradefylline": terms["levodopa"] + terms["comt"]}
    rows += [
        (title, f"{bases[term]:g} x {terms[term] / bases[term]:.3g}", terms[term])
        for term, title in _SHARES.items()
        if terms[term]
    ]
    is_known = visit["ledd"] is not None
    rows.append(("LEDD" if is_known else "The known part of LEDD", "", visit["ledd_known"]))
    note = ""
    if not isclose(sum(row[2] or 0 for row in rows[:-1]), visit["ledd_known"], abs_tol=0.01):
        note = (
            "The rows do not add up to this: a dose that the source states takes their place, and orders that overlap "
            "count once or not at all. The table findings says which."
        )
    table = pl.DataFrame(rows, {"prescription": pl.String, "working": pl.String, "adds, mg": pl.Float64}, orient="row")
    return Table("How the last visit's LEDD adds up", table.with_columns(pl.col(pl.Float64).round(1)), note=note)


def _step(drug: dict[str, Any]) -> str:
    if drug["status"] != "counted":
        reason = drug["note"] or "its dates are missing or reversed"
        return f"{'unknown' if drug['status'] == 'unknown' else 'not counted'}, as {reason}"
    if drug["factor"] is None:
        return "the source's own figure"
    if drug["rule"] in ("comt", "boost"):
        return f"{drug['drug']}: a share of {drug['factor']:g} of the levodopa"
    if drug["rule"] == "fixed":
        return f"{drug['drug']}: a fixed value"
    return f"{drug['drug']}: {drug['daily_mg']:g} mg a day x {drug['factor']:.4g}"


def _adds(drug: dict[str, Any]) -> float | None:
    return drug["led"] if drug["status"] == "counted" and drug["rule"] not in ("comt", "boost") else None


def _prescriptions(drugs: pl.DataFrame) -> pl.DataFrame:
    rows = drugs.to_dicts()
    return drugs.select(
        pl.col("start_years").round(2).alias("from year"),
        pl.col("stop_years").round(2).alias("to year"),
        pl.col("text").alias("as written"),
        pl.Series("working", map(_step, rows), pl.String),
        pl.Series("adds, mg", map(_adds, rows), pl.Float64).round(1),
    )
