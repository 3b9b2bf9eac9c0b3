"""Coded hospital records. OMOP and FHIR are flattened into the same few sheets, which one mapping describes."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from nigra.schemas.concept import Strict
from nigra.schemas.instruments import updrs
from nigra.schemas.mapping import Mapping
from nigra.schemas.vocabulary import MedState

# Not G20*: in the Read codes of British practices, G20.. and G200. are hypertension. G20.C is any parkinsonism.
PARKINSONS = (
    *("G20", "G20X", "G20.X", "G20.A*", "G20.B*", "G20A?", "G20B?", "G20.0*", "G20.1*", "G20.2*", "G20.9*"),  # ICD-10
    *("332.0", "3320"),  # ICD-9
    *("49049000", "concept:381270"),  # SNOMED CT, and its OMOP concept
)
DBS = (
    *("61863", "61864", "61867", "61868", "95983", "95984"),  # CPT: subcortical leads, and programming
    *("00H00MZ", "00H03MZ", "00H04MZ"),  # ICD-10-PCS
    *("02.93", "0293"),  # ICD-9-CM
)
EITHER_UPDRS = "77717-7"  # the original scale's panel, which sites also use for the MDS-UPDRS

_UPDRS_PARTS = {  # in the order of each item's body parts
    20: "66040-7 66035-7 66189-2 66190-0 66191-8",
    21: "66036-5 66196-7",
    22: "66037-3 66192-6 66193-4 66194-2 66195-9",
    23: "65695-9 65696-7",
    24: "65697-5 65698-3",
    25: "65699-1 65700-7",
    26: "65701-5 65702-3",
}
LOINC = {
    "moca": "72172-0",
    "schwab_england": "77715-1",
    "updrs_18": "66038-1",
    "updrs_19": "66039-9",
    "updrs_27": "65703-1",
    "updrs_28": "65704-9",
    "updrs_29": "65705-6",
    "updrs_30": "65706-4",
    "updrs_31": "65811-2",
} | {
    f"updrs_{item}_{part}": code
    for item, (_, parts) in updrs.SUMMED.items()
    for part, code in zip(parts, _UPDRS_PARTS[item].split(), strict=True)
}

type Codes = Annotated[tuple[str, ...], BeforeValidator(lambda codes: [codes] if isinstance(codes, str) else codes)]


class State(Strict):
    """How a site records the medication state: the code of a record of its own, and what its answers mean."""

    code: str | None = None
    answers: dict[str, MedState] = {}  # noqa: RUF012


class Site(Strict):
    """A site's local codes. A score has its codes, or its codes in each state."""

    measures: dict[str, Codes | dict[Literal["untreated", "off", "on"], Codes]] = {}  # noqa: RUF012
    answers: dict[str, float] = {}  # noqa: RUF012
    state: State = State()
    diagnoses: Codes = ()

    def tables(self) -> list[dict[str, Any]]:
        """The mapping's tables. `file` is the name of a flattened sheet."""
        person: dict[str, Any] = {"participant": "person"}
        dated = person | {"time": "date"}
        codes, states = self._codes()
        in_code = {"column": "code", "codes": states | {"*": ""}}
        answered = {"column": "state", "codes": self.state.answers}
        diagnosis = {"column": "code", "codes": dict.fromkeys([*PARKINSONS, *self.diagnoses], "patient")}
        scores: dict[str, Any] = {
            "measure": "code",
            "value": {"column": "value", "codes": self.answers},
            "unit": "unit",
        }
        tables: dict[str, dict[str, Any]] = {
            "people": person | {"sex": "sex", "birth": "birth"},
            "diagnoses": person | {"cohort": diagnosis, "diagnosis": "date"},
            "deaths": person | {"died": {"constant": "yes"}, "death": "date"},
            "procedures": person | {"dbs": "date"},
            "encounters": dated,
            "measures": dated | scores | {"measures": codes, "med_state": [in_code, answered]},
            "prescriptions": person | {role: role for role in ("drug", "directions", "start", "stop")},
        }
        if self.state.code:
            tables["states"] = dated | {"where": {"code": self.state.code}, "med_state": answered}
        return [{"file": name} | table for name, table in tables.items()]

    def _codes(self) -> tuple[dict[str, list[str]], dict[str, str]]:
        """Each concept's codes, local ones first, and the state of each code that has one."""
        concepts: dict[str, str] = {}
        states: dict[str, str] = {}
        for concept, given in self.measures.items():
            for state, codes in given.items() if isinstance(given, dict) else [("", given)]:
                for code in codes:
                    if code in concepts:
                        raise ValueError(f"the code {code!r} is given twice")
                    concepts[code], states[code] = concept, state
        concepts |= {code: concept for concept, code in LOINC.items() if code not in concepts}
        return {name: [code for code in concepts if concepts[code] == name] for name in concepts.values()}, states


def expand(settings: dict[str, Any]) -> Mapping:
    """The whole mapping for which a site's few lines stand."""
    if "tables" in settings:
        raise ValueError("OMOP and FHIR take no tables, only measures, answers, state and diagnoses")
    site = Site.model_validate({key: value for key, value in settings.items() if key in Site.model_fields})
    general = {key: value for key, value in settings.items() if key not in Site.model_fields}
    return Mapping.model_validate(general | {"tables": site.tables()})


STANDARD = {layout: expand({"source": layout, "layout": layout}) for layout in ("omop", "fhir")}
