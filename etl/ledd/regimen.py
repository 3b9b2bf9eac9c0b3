"""The LEDD of drugs that are taken together."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, fields
from typing import Any

import polars as pl

from nigra.etl.ledd.doses import Dose, Prescription, read_dose

_NUMBERS = ("strength_mg", "daily_mg", "factor", "led", "comt_share", "morning_mg")
DOSE_SCHEMA = pl.Schema({field.name: pl.Float64 if field.name in _NUMBERS else pl.String for field in fields(Dose)})


def dose_frame(doses: Sequence[Dose]) -> pl.DataFrame:
    return pl.DataFrame([astuple(dose) for dose in doses], schema=DOSE_SCHEMA, orient="row")


def totals(doses: pl.DataFrame, key: str) -> pl.DataFrame:
    """For each `key`, the terms of its LEDD, their sum `ledd_known`, and whether that is all of it.

    The order is Jost's: the release form's factor, then the COMT share of all levodopa, once, then istradefylline's
    share of both, then the other drugs, with a fixed value once a drug.
    """
    rule, is_counted = pl.col("rule"), pl.col("status") == "counted"
    is_repeat = (rule == "fixed") & ~pl.struct(key, "drug", "status").is_first_distinct()
    led = pl.when(is_counted & ~is_repeat.fill_null(False)).then("led").otherwise(0.0)
    terms = (
        doses.with_columns(led=led)
        .group_by(key)
        .agg(
            levodopa=pl.col("led").filter(rule == "levodopa").sum(),
            comt_share=pl.col("comt_share").filter(is_counted).max().fill_null(0),
            boost_share=pl.col("factor").filter(is_counted, rule == "boost").max().fill_null(0),
            other_drugs=pl.col("led").filter(rule != "levodopa").sum(),
            ledd_complete=(pl.col("status") != "unknown").all(),
        )
    )
    levodopa, comt = pl.col("levodopa"), pl.col("levodopa") * pl.col("comt_share")
    terms = terms.select(
        key,
        "ledd_complete",
        levodopa,
        comt=comt,
        istradefylline=(levodopa + comt) * pl.col("boost_share"),
        other_drugs="other_drugs",
    )
    terms = terms.with_columns(ledd_known=pl.sum_horizontal("levodopa", "comt", "istradefylline", "other_drugs"))
    return terms.with_columns(pl.col(pl.Float64).exclude(key).round(6))


def regimen(texts: Sequence[str], scheme: str) -> dict[str, Any]:
    """The LEDD of the prescriptions in `texts`, with its working. `ledd` is None unless all of them could be read."""
    doses = dose_frame([read_dose(Prescription(text), scheme) for text in texts]).with_columns(text=pl.Series(texts))
    terms = totals(doses.with_columns(regimen=0), "regimen").drop("regimen").row(0, named=True)
    complete, known = terms.pop("ledd_complete"), terms.pop("ledd_known")
    drugs = doses.select("text", pl.exclude("text", "timing", "drug_class", "comt_share", "morning_mg"))
    return {
        "ledd": known if complete else None,
        "complete": complete,
        "known": known,
        "scheme": scheme,
        "terms": terms,
        "drugs": drugs.with_columns(pl.col(pl.Float64).round(6)).to_dicts(),
    }


def working(result: dict[str, Any]) -> Iterator[str]:
    """What `regimen` returned, as lines to read."""
    for drug in result["drugs"]:
        if drug["status"] != "counted":
            step = f"{'unknown' if drug['status'] == 'unknown' else 'not counted'}, as {drug['note']}"
        elif drug["rule"] in ("comt", "boost"):
            step = f"{drug['drug']}, a share of {drug['factor']:g}"
        elif drug["rule"] == "fixed":
            step = f"{drug['drug']}, a fixed {drug['led']:g}"
        else:
            step = f"{drug['drug']} {drug['daily_mg']:g} mg a day x {drug['factor']:g} = {drug['led']:g}"
        remark = f" ({drug['note']})" if drug["note"] and drug["status"] == "counted" else ""
        yield f"{drug['text']}: {step}{remark}"
    for term, title in (("comt", "COMT inhibition"), ("istradefylline", "Istradefylline")):
        if result["terms"][term]:
            yield f"{title} adds {result['terms'][term]:g} to the levodopa's {result['terms']['levodopa']:g}"
    if result["complete"]:
        yield f"LEDD {result['ledd']:g} mg ({result['scheme']})"
    else:
        yield f"LEDD unknown: the known part is {result['known']:g} mg ({result['scheme']})"
