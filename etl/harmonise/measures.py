"""One value for each visit, concept and state, with every total recomputed from its items."""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from nigra.etl.findings import Finding, Findings
from nigra.etl.harmonise.precedence import agreed, winners
from nigra.etl.harmonise.rules import FACTS, REPORTED, RULES
from nigra.schemas.concept import Concept, Derivation

SUPERSEDED = Finding("ignored", "superseded", "another row repeats it or takes precedence", costs_row=True)
TOTAL_DIFFERS = Finding("repaired", "total_differs", "the source's total is not that of its items; ours is used")
TOTAL_UNSOUND = Finding("rejected", "total_of_unrated", "the source has a total although an item is not rated")

_PLACE = ["file", "line"]


def observations(
    frames: list[pl.DataFrame], visits: pl.DataFrame, dictionary: dict[str, Concept], findings: Findings
) -> Iterator[pl.DataFrame]:
    """Long frames of `visit`, `med_state`, `concept`, `value`, `file` and `line`. `visits` has the rules' facts."""
    sittings: dict[tuple[str, str], list[str]] = defaultdict(list)
    present = {name for frame in frames for name in frame.columns}
    for name, concept in dictionary.items():
        if name in present:
            sittings[("form", concept.sitting) if concept.sitting else ("alone", name)].append(name)

    wide: dict[str, pl.DataFrame] = {}  # for each concept, the frame that holds it
    offered, kept = [], []
    for names in sittings.values():
        keys = _keys(dictionary[names[0]])
        rows = _rows_with(frames, names, keys)
        sitting, long = _one_row_each(rows, names, keys, findings)
        wide |= dict.fromkeys(names, sitting)
        offered.append(rows.select(_PLACE))
        kept += [sitting.select(_PLACE), long[1].select(_PLACE)]
        if not dictionary[names[0]].derivations:
            yield from long
    if offered:
        findings.add(SUPERSEDED, pl.concat(offered).join(pl.concat(kept), _PLACE, how="anti"))

    for name, concept in dictionary.items():
        for derivation in concept.derivations:
            if wide.keys() >= set(derivation.inputs):
                wide[name] = _derive(name, derivation, wide, visits, dictionary, findings)
        if concept.derivations and name in wide:
            yield _long(wide[name], [name])


def _keys(concept: Concept) -> list[str]:
    return ["visit", "med_state"] if concept.in_state else ["visit"]


def _rows_with(frames: list[pl.DataFrame], names: list[str], keys: list[str]) -> pl.DataFrame:
    wanted = [*keys, *_PLACE, "precedence", "preference", *names]
    parts = [
        frame.select(name for name in wanted if name in frame.columns)
        for frame in frames
        if set(names) & set(frame.columns)
    ]
    return pl.concat(parts, how="diagonal").filter(pl.any_horizontal(pl.col(names).is_not_null()))


def _long(rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    state = pl.col("med_state") if "med_state" in rows.columns else pl.lit(None, pl.String)
    rows = rows.with_columns(file=pl.col("file").cast(pl.Categorical), med_state=state.cast(pl.Categorical))
    return pl.concat(
        rows.select("visit", "med_state", *_PLACE, concept=pl.lit(name, pl.Categorical), value=name).drop_nulls("value")
        for name in names
    )


def _one_row_each(
    rows: pl.DataFrame, names: list[str], keys: list[str], findings: Findings
) -> tuple[pl.DataFrame, tuple[pl.DataFrame, pl.DataFrame]]:
    """The winning row for each key, wide and long. Rows that tie are merged in the cells that they do not dispute."""
    rows = winners(rows, keys).select(*keys, *_PLACE, *names)
    is_tied = rows.select(keys).is_duplicated()
    single = rows.filter(~is_tied)
    cells = _long(rows.filter(is_tied), names).cast({"file": pl.String, "med_state": pl.String})
    cells = agreed(cells, [*keys, "concept"], "value", findings, names[0] if len(names) == 1 else "an item")
    values = {name: pl.col("value").filter(pl.col("concept") == name).first() for name in names}
    merged = cells.group_by(keys).agg(pl.col(_PLACE).first(), **values)
    return pl.concat([single, merged]), (_long(single, names), cells)


def _derive(
    name: str,
    derivation: Derivation,
    wide: dict[str, pl.DataFrame],
    visits: pl.DataFrame,
    dictionary: dict[str, Concept],
    findings: Findings,
) -> pl.DataFrame:
    """The total from its items. The source's own total stands only where no item at all was recorded."""
    keys = _keys(dictionary[name])
    holders = {id(wide[item]): wide[item] for item in derivation.inputs}.values()
    parts = [
        holder.select(column for column in holder.columns if column in {*keys, *_PLACE, *derivation.inputs})
        for holder in holders
    ]
    parts.sort(key=lambda part: "med_state" not in part.columns)
    if name in wide:
        parts.append(wide[name].select(*keys, *_PLACE, reported=name, reported_file="file", reported_line="line"))
    rows = parts[0]
    for part in parts[1:]:
        shared = [key for key in keys if key in part.columns]
        rows = rows.join(part, shared, how="full" if shared == keys else "left", coalesce=True)
        rows = rows.with_columns(pl.coalesce(column, f"{column}_right") for column in _PLACE).drop(
            "^.*(file|line)_right$"
        )
    if name not in wide:
        rows = rows.with_columns(reported=pl.lit(None, pl.Float64), reported_file="file", reported_line="line")

    def scored(item: str) -> pl.Expr:
        ends = (dictionary[item].minimum or 0) + (dictionary[item].maximum or 0)
        return ends - pl.col(item) if item in derivation.reverse_scored else pl.col(item)

    rows = rows.hstack(visits.select(FACTS)[rows["visit"]]).with_columns(
        RULES[derivation.rule]([scored(item) for item in derivation.inputs]).alias(name),
        has_items=pl.any_horizontal(pl.col(derivation.inputs).is_not_null()),
    )
    checked = rows.filter("has_items", REPORTED.is_not_null()).select(
        name, REPORTED, file="reported_file", line="reported_line"
    )
    findings.add(TOTAL_DIFFERS.about(name), checked.filter((pl.col(name) - REPORTED).abs() > derivation.tolerance))
    findings.add(TOTAL_UNSOUND.about(name), checked.filter(pl.col(name).is_null()))
    value = pl.when("has_items").then(name).otherwise(REPORTED).alias(name)
    return rows.select(*keys, *_PLACE, value).drop_nulls(name)
