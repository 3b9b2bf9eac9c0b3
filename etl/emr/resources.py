"""FHIR resources as rows. Of a Patient, only the id, the gender and the dates of birth and death are read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from nigra.etl.emr.dosage import courses, days_in, later
from nigra.etl.emr.drug_names import best_name
from nigra.etl.emr.ndjson import Element, day, elements, first, texts
from nigra.etl.emr.records import Records

_VOID_STATUSES = frozenset(
    """
    entered-in-error cancelled draft not-taken not-done intended planned preparation
    refuted provisional differential unconfirmed
    """.split()
)
_MERE_IDEAS = ("proposal", "option")
ORDERS = ("MedicationRequest", "MedicationStatement")
EVENTS = ("Encounter", "Condition", "Procedure", "Observation")

type Row = tuple[str, dict[str, str]]  # its kind and its cells


def _id(reference: str) -> str:
    """The id in a relative, absolute, versioned or urn:uuid reference. A search would hold a record number."""
    return "" if "?" in reference else re.split("[/:]", re.sub(r"/_history/.*", "", reference))[-1]


def subject(resource: Element) -> str:
    return _id(first(resource, "subject.reference", "patient.reference"))


def _codes(element: Element) -> list[str]:
    codings = elements(element, "code.coding")
    qualified = [f"{first(coding, 'system')}|{first(coding, 'code')}" for coding in codings]
    return [*texts(element, "code.coding.code", "code.text"), *qualified]


def _value(element: Element) -> str:
    if number := first(element, "valueQuantity.value"):
        return first(element, "valueQuantity.comparator") + number
    codings = elements(element, "valueCodeableConcept.coding.extension")
    ordinals = [each for each in codings if first(each, "url").endswith(("ordinalValue", "itemWeight"))]
    answers = (f"valueCodeableConcept.{path}" for path in ("text", "coding.display", "coding.code"))
    flag = {True: "true", False: "false"}[truth] if isinstance(truth := element.get("valueBoolean"), bool) else ""
    score = first(ordinals[0], "valueDecimal") if ordinals else ""
    return score or first(element, "valueInteger", "valueDecimal", "valueString", *answers) or flag


@dataclass
class Flattener:
    records: Records
    medications: dict[str, Element] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)  # what a Bundle calls a patient, and their id

    def learn(self, medication: Element) -> None:
        self.medications |= {key: medication for key in map(_id, texts(medication, "id", "fullUrl")) if key}

    def rows(self, resource: Element) -> list[Row]:
        kind = first(resource, "resourceType")
        if kind == "Patient":
            return list(self._patient(resource))
        person = subject(resource)
        rows = list(self._order(resource) if kind in ORDERS else self._event(kind, resource))
        statuses = {each.lower() for each in texts(resource, "status", "verificationStatus.coding.code")}
        is_refused = resource.get("doNotPerform") is True or first(resource, "intent") in _MERE_IDEAS
        if rows and (statuses & _VOID_STATUSES or is_refused or first(resource, "taken") == "n"):
            return [("void", {})]
        return [(kind, cells | {"person": person}) for kind, cells in rows]

    def _patient(self, patient: Element) -> Iterator[Row]:
        alias, gender = _id(first(patient, "fullUrl")), first(patient, "gender").lower()
        person = first(patient, "id") or alias
        self.aliases |= {alias: person} if alias else {}
        sex = gender if gender in ("female", "male") else ""
        yield "people", {"person": person, "sex": sex, "birth": day(patient, "birthDate")}
        if (died := day(patient, "deceasedDateTime")) or patient.get("deceasedBoolean") is True:
            yield "deaths", {"person": person, "date": died}

    def _event(self, kind: str, resource: Element) -> Iterator[Row]:
        if kind == "Encounter":
            yield "encounters", {"date": day(resource, "period.start", "actualPeriod.start")}
        elif kind == "Condition":
            self.records.has_diagnoses = True
            if self.records.entry("diagnoses", _codes(resource)):
                yield "diagnoses", {"date": day(resource, "onsetDateTime", "onsetPeriod.start", "recordedDate")}
        elif kind == "Procedure":
            if self.records.entry("procedures", _codes(resource)):
                yield "procedures", {"date": day(resource, "performedDateTime", "performedPeriod.start")}
        else:
            for part in (resource, *elements(resource, "component")):
                if (code := self.records.entry("measures", _codes(part))) and (value := _value(part)):
                    moment = first(resource, "effectiveDateTime", "effectivePeriod.start", "effectiveInstant")
                    unit = first(part, "valueQuantity.code", "valueQuantity.unit")
                    when = {"date": moment.partition("T")[0], "moment": moment}
                    yield "measures", {"code": code, "value": value, "unit": unit} | when

    def _drug(self, order: Element) -> str | None:
        reference = first(order, "medicationReference.reference", "medication.reference.reference")
        contained = [each for each in elements(order, "contained") if f"#{first(each, 'id')}" == reference]
        medication = contained[0] if contained else self.medications.get(_id(reference), {})
        concepts = [*elements(order, "medicationCodeableConcept"), *elements(order, "medication.concept")]
        concepts += elements(medication, "code")
        names = [name for concept in concepts for name in texts(concept, "coding.display", "text")]
        names += texts(order, "medicationReference.display", "medication.reference.display")
        if ingredients := " / ".join(map(_ingredient, elements(medication, "ingredient"))):
            names.append(f"{ingredients} {first(medication, 'form.text', 'form.coding.display')}")
        codings = [coding for concept in concepts for coding in elements(concept, "coding")]
        rxcuis = [first(coding, "code") for coding in codings if first(coding, "system").endswith("rxnorm")]
        return best_name(*names, *([] if names else rxcuis))

    def _order(self, order: Element) -> Iterator[Row]:
        if (drug := self._drug(order)) is None:
            return
        start = day(
            order,
            *("effectivePeriod.start", "effectiveDateTime", "dispenseRequest.validityPeriod.start"),
            *("authoredOn", "dateAsserted"),
        )
        days = days_in(next(iter(elements(order, "dispenseRequest.expectedSupplyDuration")), None))
        quantity = first(order, "dispenseRequest.quantity.value")
        is_counted = not re.match("(?i)m[gl]|pack|box|bottle", first(order, "dispenseRequest.quantity.unit"))
        supply = f"quantity {quantity} for {days:g} days" if quantity and days and is_counted else ""
        stop, status = day(order, "effectivePeriod.end", "dispenseRequest.validityPeriod.end"), first(order, "status")
        if not stop and days and status == "completed":
            repeats = first(order, "dispenseRequest.numberOfRepeatsAllowed")
            stop = later(start, days * (1 + (int(repeats) if re.fullmatch("[0-9]{1,3}", repeats) else 0)) - 1)
        # The status is that on the day of export: a stopped order was taken once, until a day that R4 does not keep.
        ending = "supply" if stop or status == "active" else "unknown"
        for course in courses(drug, elements(order, "dosageInstruction") + elements(order, "dosage"), start):
            period = {"start": course.start or start, "stop": course.stop or stop, "ending": ending}
            directions = "; ".join(filter(None, [course.directions, supply]))
            yield "prescriptions", {"drug": drug, "directions": directions} | period


def _ingredient(ingredient: Element) -> str:
    name = first(ingredient, "itemCodeableConcept.text", "itemCodeableConcept.coding.display", "itemReference.display")
    amount = first(ingredient, "strength.numerator.value")
    unit = first(ingredient, "strength.numerator.unit", "strength.numerator.code")
    per, measure = (
        first(ingredient, "strength.denominator.value"),
        first(ingredient, "strength.denominator.unit", "strength.denominator.code"),
    )
    return f"{name} {amount} {unit}" + (f"/{per} {measure}" if measure.lower() in ("ml", "h") else "")
