"""One value for each visit, concept and state, with every total recomputed from its items."""

from collections import defaultdict

import polars as pl

from nigra.etl.findings import Finding, Findings
from nigra.etl.harmonise.precedence import agreed, winners
from nigra.etl.harmonise.rules import FACTS, REPORTED, RULES
from nigra.etl.harmonise.validation import check_measures
from nigra.etl.tables import STATE
from nigra.schemas.concept import Concept, Derivation

SUPERSEDED = Finding("ignored", "superseded", "another row repeats it or takes precedence", costs_row=True)
TOTAL_DIFFERS = Finding("repaired", "total_differs", "the source's total is not that of its items; ours is used")
TOTAL_UNSOUND = Finding("rejected", "total_of_unrated", "the source has a total although an item is not rated")

_PLACE = ["file", "line"]


def observations(
    frames: list[pl.DataFrame], visits: pl.DataFrame, dictionary: dict[str, Concept], findings: Findings
) -> dict[str, pl.LazyFrame]:
    """Each concept's `visit`, `visit_id`, `med_state`, `value`, `file` and `line`. `visits` has the rules' facts."""
    frames = [frame for frame in frames if not dictionary.keys().isdisjoint(frame.columns)]
    files = pl.Enum(sorted({name for frame in frames for name in frame["file"].unique()}))
    frames = [frame.with_columns(pl.col("file").cast(files), pl.col("^med_state$").cast(STATE)) for frame in frames]
    sittings: dict[tuple[str, str], list[str]] = defaultdict(list)
    present = {name for frame in frames for name in frame.columns}
    for name, concept in dictionary.items():
        if name in present:
            sittings[("form", concept.sitting) if concept.sitting else ("alone", name)].append(name)

    wide: dict[str, pl.DataFrame] = {}  # for each concept, the frame that holds it
    holders: dict[str, list[pl.DataFrame]] = {}  # the same values, each beside the line that it came from
    lost, kept = [], []
    for names in sittings.values():
        keys = _keys(dictionary[names[0]])
        offered = _rows_with(frames, names, keys)
        single, tied = _split_ties(winners(offered, keys).select(*keys, *_PLACE, *names), keys)
        cells = {
            name: agreed(tied.select(*keys, *_PLACE, name).drop_nulls(name), keys, name, findings, name)
            for name in (names if tied.height else [])
        }
        wide |= dict.fromkeys(names, pl.concat([single, _merged(list(cells.values()), keys)]) if cells else single)
        holders |= {name: [single, cells[name]] if cells else [single] for name in names}
        kept.append(pl.concat(part.select(_PLACE) for part in (single, *cells.values())))
        if single.height < offered.height:
            lost.append(offered.select(_PLACE).join(kept[-1], _PLACE, how="anti"))
    if lost:
        used_elsewhere = pl.concat(kept).join(pl.concat(lost), _PLACE, how="semi")
        findings.add(SUPERSEDED, pl.concat(lost).join(used_elsewhere, _PLACE, how="anti"))

    for name, concept in dictionary.items():
        for derivation in concept.derivations:
            if wide.keys() >= set(derivation.inputs):
                wide[name] = _derive(name, derivation, wide, visits, dictionary, findings)
                holders[name] = [wide[name]]
    for frame in {id(frame): frame for frame in wide.values()}.values():
        check_measures(frame, dictionary)
    visit_id = pl.lit(visits["visit_id"]).gather(pl.col("visit"))
    found = {name: [part for part in parts if part[name].count()] for name, parts in holders.items()}
    return {name: _long(found[name], name, visit_id) for name in dictionary if found.get(name)}


def _keys(concept: Concept) -> list[str]:
    return ["visit", "med_state"] if concept.in_state else ["visit"]


def _rows_with(frames: list[pl.DataFrame], names: list[str], keys: list[str]) -> pl.DataFrame:
    wanted = [*keys, *_PLACE, "precedence", "preference", *names]
    parts = [
        frame.select(name for name in wanted if name in frame.columns)
        for frame in frames
        if set(names) & set(frame.columns)
    ]
    return pl.concat(parts, how="diagonal_relaxed").filter(pl.any_horizontal(pl.col(names).is_not_null()))


def _split_ties(rows: pl.DataFrame, keys: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    is_tied = rows.select(keys).is_duplicated()
    return rows.filter(~is_tied), rows.filter(is_tied)


def _merged(cells: list[pl.DataFrame], keys: list[str]) -> pl.DataFrame:
    """Rows that tie, as one row of the cells that they do not dispute."""
    rows = pl.concat(cells, how="diagonal").sort(_PLACE)
    return rows.group_by(keys).agg(pl.all().drop_nulls().first())


def _long(parts: list[pl.DataFrame], name: str, visit_id: pl.Expr) -> pl.LazyFrame:
    state = pl.col("med_state") if "med_state" in parts[0].columns else pl.lit(None, STATE)
    rows = pl.concat(part.lazy().select("visit", *_PLACE, med_state=state, value=name) for part in parts)
    return rows.drop_nulls("value").with_columns(pl.col("value").cast(pl.Float64), visit_id=visit_id)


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
        rows = rows.with_columns(pl.coalesce(column, f"{column}_right") for column in _PLACE)
        rows = rows.drop("file_right", "line_right")
    if name not in wide:
        rows = rows.with_columns(reported=pl.lit(None, pl.Float64), reported_file="file", reported_line="line")

    def scored(item: str) -> pl.Expr:
        ends = (dictionary[item].minimum or 0) + (dictionary[item].maximum or 0)
        value = pl.col(item).cast(pl.Float64)
        return ends - value if item in derivation.reverse_scored else value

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
