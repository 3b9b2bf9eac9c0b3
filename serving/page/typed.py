"""An exam that was typed into the form."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from nigra.etl.read.numbers import read_number
from nigra.schemas.instruments import updrs

AGES = (18, 110)
_PLACES = {"rue": "right arm", "lue": "left arm", "rle": "right leg", "lle": "left leg"}


class Field(NamedTuple):
    name: str
    place: str  # the body part, if the item has several
    maximum: int


class Row(NamedTuple):
    title: str
    fields: list[Field]


def rows(by_part: bool) -> list[Row]:
    """The 14 items, each as its total or as its ratings by body part."""

    def field(item: str, name: str) -> Field:
        place = name.removeprefix(item).removeprefix("_")
        return Field(name, _PLACES.get(place, place), int(updrs.CONCEPTS[name].maximum or 0))

    def row(item: str) -> Row:
        concept = updrs.CONCEPTS[item]
        number, topic = concept.description.removeprefix("UPDRS ").split(": ")
        names = concept.derivations[0].inputs if by_part and concept.derivations else [item]
        return Row(f"{number}. {topic.capitalize()}", [field(item, name) for name in names])

    return [row(item) for item in updrs.ITEMS]


def visits(entries: Mapping[str, str], by_part: bool) -> tuple[pl.DataFrame, dict[str, str]]:
    """One untreated visit at the start of treatment, and what is wrong with each entry that cannot be used."""
    values: dict[str, float | None] = {}
    errors = {}
    age = read_number(entries.get("age", "").strip().replace(",", "."), ".", "")
    if isinstance(age, float) and AGES[0] <= age <= AGES[1]:
        values["age"] = age
    else:
        errors["age"] = f"Age: enter a number from {AGES[0]} to {AGES[1]}."
    for item, (title, fields) in zip(updrs.ITEMS, rows(by_part), strict=True):
        texts = [entries.get(field.name, "").strip() for field in fields]
        for field, text in zip(fields, texts, strict=True):
            subject = f"{title}, {field.place}" if field.place else title
            if text and text not in map(str, range(field.maximum + 1)):
                errors[field.name] = f"{subject}: enter a whole number from 0 to {field.maximum}."
            elif any(texts) and not text:
                errors[field.name] = f"{subject}: rate every part of this item, or leave all of it empty."
        values[item] = float(sum(map(int, texts))) if all(texts) and not errors else None
    if not errors and all(values[item] is None for item in updrs.ITEMS):
        errors["exam"] = "Enter the exam's scores."
    facts = {"participant_id": 0, "years": 0.0, "ledd": 0.0, "treatment_start_years": None, "med_state": "untreated"}
    return pl.DataFrame([facts | values]), errors
