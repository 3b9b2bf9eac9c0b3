"""The clinic as a FHIR R4 bulk export."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from numpy.random import Generator

from nigra.synth.clinic import Clinic
from nigra.synth.coded import LOINC, STAGE, STATE, STATES, coded, site_mapping
from nigra.synth.emr_files import FREQUENCIES

type _Resource = dict[str, Any]

_LOCAL = "https://clinic.example/codes"


def write_fhir(rng: Generator, clinic: Clinic, folder: Path) -> None:
    """Write a file for each type of resource, and their mapping."""
    people, visits, drugs = (table.to_dicts() for table in coded(clinic))
    names = sorted({drug["name"] for drug in drugs})
    export: dict[str, Iterable[_Resource]] = {
        "Patient": ({"id": row["source_id"], "gender": row["sex"], "birthDate": row["birth"]} for row in people),
        "Condition": map(_condition, people),
        "Encounter": (_about(row) | {"status": "finished", "period": {"start": _moment(row)}} for row in visits),
        "Observation": (_examination(row) for row in visits if row["med_state"]),
        "Medication": ({"code": {"text": name}} for name in names),
        "MedicationRequest": (_request(rng, row, names.index(row["name"]) + 1) for row in drugs),
    }
    for kind, resources in export.items():
        whole = ({"resourceType": kind, "id": str(number)} | each for number, each in enumerate(resources, 1))
        (folder / f"{kind}.000.ndjson").write_bytes(
            "".join(json.dumps(each, default=str) + "\n" for each in whole).encode()
        )
    (folder / "mapping.toml").write_bytes(site_mapping("fhir").encode())


def _about(row: dict[str, Any]) -> _Resource:
    return {"subject": {"reference": f"Patient/{row['source_id']}"}}


def _code(system: str, code: str) -> _Resource:
    return {"code": {"coding": [{"system": system, "code": code}]}}


def _moment(visit: dict[str, Any]) -> str:
    return f"{visit['date']}T16:30:00-08:00"  # already the next day in UTC


def _condition(person: dict[str, Any]) -> _Resource:
    code = _code("http://hl7.org/fhir/sid/icd-10", person["diagnosis"])
    return _about(person) | code | {"recordedDate": person["first_visit"]}


def _examination(visit: dict[str, Any]) -> _Resource:
    panel = {"status": "final", "effectiveDateTime": _moment(visit), "component": list(_components(visit))}
    return _about(visit) | _code("http://loinc.org", "62757-0") | panel


def _components(visit: dict[str, Any]) -> Iterator[_Resource]:
    yield _code(_LOCAL, STATE) | {"valueCodeableConcept": {"text": STATES[visit["med_state"]]}}
    yield _code(_LOCAL, STAGE) | {"valueQuantity": {"value": visit["hoehn_yahr"], "unit": "{score}"}}
    for item, code in LOINC.items():
        yield _code("http://loinc.org", code) | {"valueInteger": visit[item]}


def _request(rng: Generator, drug: dict[str, Any], medication: int) -> _Resource:
    """Systems name the drug in one of three ways, and give the dosage in one of two."""
    namings: list[_Resource] = [
        {"medicationCodeableConcept": {"text": drug["name"]}},
        {"medicationReference": {"reference": f"Medication/{medication}"}},
        {"medicationReference": {"display": drug["name"]}},
    ]
    dosages: list[_Resource] = [
        {"text": f"Take {drug['units']:g} tablet(s) by mouth {FREQUENCIES[drug['times']]}"},
        {
            "timing": {"repeat": {"frequency": drug["times"], "period": 1, "periodUnit": "d"}},
            "doseAndRate": [{"doseQuantity": {"value": drug["units"]}}],
        },
    ]
    period = {"start": drug["start"]} | ({"end": drug["stop"]} if drug["stop"] else {})
    return {
        "status": "stopped" if drug["stop"] else "active",
        "intent": "order",
        **namings[rng.integers(len(namings))],
        **_about(drug),
        "authoredOn": drug["start"],
        "dosageInstruction": [dosages[rng.integers(len(dosages))]],
        "dispenseRequest": {"validityPeriod": period},
    }
