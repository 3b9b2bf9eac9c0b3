"""The parts of the OMOP common data model, version 5.4, that are read. No other column leaves the source."""

from typing import NamedTuple


class CdmTable(NamedTuple):
    """A table is known by any of its `marks`. It needs `keys`, and has `others` if the site fills them."""

    marks: tuple[str, ...]
    keys: tuple[str, ...]
    others: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()  # the standard concept, the source's concept and the source's own code

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.keys, *self.others, *self.codes]))


def _events(stem: str, date: str, *others: str) -> CdmTable:
    codes = (f"{stem}_concept_id", f"{stem}_source_concept_id", f"{stem}_source_value")
    return CdmTable((date, codes[2]), ("person_id", date, codes[0]), others, codes)


_VALUES = ("value_as_number", "value_as_concept_id", "value_source_value", "unit_source_value")
CDM = {
    "person": CdmTable(
        ("year_of_birth",), ("person_id", "year_of_birth"), ("gender_concept_id", "month_of_birth", "day_of_birth")
    ),
    "death": CdmTable(("death_date",), ("person_id", "death_date")),
    "visit_occurrence": CdmTable(("visit_start_date", "visit_concept_id"), ("person_id", "visit_start_date")),
    "condition_occurrence": _events("condition", "condition_start_date"),
    "procedure_occurrence": _events("procedure", "procedure_date"),
    "measurement": _events("measurement", "measurement_date", *_VALUES, "measurement_datetime", "operator_concept_id"),
    "observation": _events(
        "observation", "observation_date", *_VALUES, "observation_datetime", "value_as_string", "qualifier_source_value"
    ),
    "drug_exposure": _events(
        *("drug", "drug_exposure_start_date", "drug_exposure_end_date", "verbatim_end_date"),
        *("drug_type_concept_id", "quantity", "days_supply", "sig"),
    ),
    "concept": CdmTable(("concept_name", "concept_code"), ("concept_id", "concept_name"), ("concept_code",)),
}
# Large, and of no use here, so they are not even opened.
UNREAD_FILES = ("concept_ancestor*", "concept_relationship*", "concept_synonym*", "drug_strength*", "note*", "cost*")

SEXES = {"8507": "male", "8532": "female"}
EQUALS = ("", "0", "4172703")  # any other operator makes a value a limit
ADMINISTERED = ("32818", "38000179", "38000180")  # types of exposure that are one dose, given in hospital
