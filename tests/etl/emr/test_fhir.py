"""What goes wrong in real FHIR exports."""

import gzip
import json
import random

import pytest

from nigra.errors import InputError

SINEMET = "carbidopa 25 MG / levodopa 100 MG Oral Tablet"
DAYS = ("2020-01-10", "2020-03-01", "2020-09-01")
SUBJECT = {"subject": {"reference": "Patient/p"}}
PATIENT = {"resourceType": "Patient", "id": "p", "gender": "male", "birthDate": "1950", "name": [{"family": "Secret"}]}
VISITS = [{"resourceType": "Encounter", "period": {"start": f"{day}T23:58:16-04:00"}} | SUBJECT for day in DAYS]
MEDICATION = {"resourceType": "Medication", "id": "m", "code": {"coding": [{"display": SINEMET}]}}


def dosage(dose=None, unit=None, text=None, sequence=None, **repeat):
    quantity = [{"doseQuantity": {"value": dose, "unit": unit}}] if dose else None
    return {"text": text, "sequence": sequence, "doseAndRate": quantity, "timing": {"repeat": repeat}}


DAILY = {"period": 1, "periodUnit": "d"}
TID = dosage(1, frequency=3, **DAILY)


def order(*dosages, drug=None, **others):
    return {
        "resourceType": "MedicationRequest",
        "status": "active",
        "authoredOn": "2020-01-01",
        "dosageInstruction": dosages or [TID],
        **(drug or {"medicationCodeableConcept": {"text": SINEMET}}),
        **SUBJECT,
    } | others


def lines(*resources):
    return "".join(json.dumps(resource) + "\n" for resource in resources)


@pytest.fixture
def export(read):
    log = lines({"eventId": "kickoff"})
    return lambda *resources, mapping=None: read(
        {"a.ndjson": lines(*resources), "log.ndjson": log, "z.ndjson": lines(PATIENT, *VISITS, MEDICATION)}, mapping
    )


@pytest.mark.parametrize(
    "drug",
    [
        {"medicationReference": {"display": SINEMET}},
        {"medicationReference": {"reference": "Medication/absent", "display": SINEMET}},
        {"medicationReference": {"reference": "Medication/m"}},
        {"medicationReference": {"reference": "https://hospital.example/fhir/Medication/m/_history/2"}},
        {"medicationReference": {"reference": "urn:uuid:m"}},
        {"medicationReference": {"reference": "#c"}, "contained": [MEDICATION | {"id": "c"}]},
        {
            "medicationCodeableConcept": {
                "coding": [{"system": "http://www.nlm.nih.gov/research/umls/rxnorm", "code": "197444"}]
            }
        },
        {"medication": {"concept": {"text": SINEMET}}},
    ],
)
def test_each_way_to_name_a_drug(export, drug):
    assert export(order(drug=drug)).column("ledd") == [300] * 3


@pytest.mark.parametrize(
    ("dosages", "ledd"),
    [
        ([dosage(200, "mg", frequency=3, **DAILY)], 600),
        ([dosage(1.5, "tablet", frequency=1, period=6, periodUnit="h")], 600),
        ([dosage(1, frequency=1, period=2, periodUnit="d")], 50),
        ([dosage(7, frequency=3, period=1, periodUnit="wk")], 300),
        ([dosage(2, when=["MORN", "NOON", "HS"])], 600),
        ([dosage(1, timeOfDay=["08:00:00", "12:00:00"])], 200),
        ([dosage(7, dayOfWeek=["mon", "thu"], frequency=1, **DAILY)], 200),
        ([{"timing": {"code": {"coding": [{"code": "QID"}]}}, "doseQuantity": {"value": 2}}], 800),
        ([dosage(text="2 tablets", frequency=3, **DAILY)], 600),
        ([dosage(text="2 tablets three times a day", frequency=3, **DAILY)], 600),
        ([dosage(2, text="three times a day")], 600),
        ([dosage(2, text="as directed", frequency=3, **DAILY)], 600),
        ([TID, dosage(2, when=["HS"])], 500),
        ([dosage(2, sequence=1, when=["MORN"]), dosage(1, sequence=2, when=["EVE"])], 300),
        ([TID, dosage(1, frequency=2, **DAILY) | {"asNeededBoolean": True}], 300),
        ([TID | {"sequence": 1}, dosage(2, sequence=2, frequency=3, **DAILY)], None),
        ([dosage(2, text="1 tablet tid", frequency=3, **DAILY)], None),
        ([dosage(1, text="1 tid for a week, then 2 tid", frequency=3, **DAILY)], None),
        ([dosage(1, frequency=3, frequencyMax=4, **DAILY)], None),
        ([TID | {"doseAndRate": [{"doseRange": {"low": {"value": 1}, "high": {"value": 2}}}]}], None),
        ([dosage(1)], None),
        ([dosage("n/a", frequency=3, **DAILY)], None),
        ([{}], None),
    ],
)
def test_dosages(export, dosages, ledd):
    assert export(order(*dosages)).column("ledd") == [ledd and pytest.approx(ledd, rel=1e-4)] * 3


STEP = dosage(1, sequence=1, frequency=3, boundsDuration={"value": 2, "code": "wk"}, **DAILY)
STATEMENT = {"resourceType": "MedicationStatement", "dosageInstruction": None, "dosage": [TID], "authoredOn": None}
SUPPLY = {"quantity": {"value": 120}, "expectedSupplyDuration": {"value": 30, "unit": "days"}}
AZILECT = order({"text": "daily"}, drug={"medicationCodeableConcept": {"text": "Azilect 1 mg"}})


@pytest.mark.parametrize(
    ("orders", "ledd"),
    [
        ([order(STEP, dosage(2, sequence=2, frequency=3, **DAILY))], [400, 700, 700]),
        ([order(status="stopped"), order({"text": "qid"}, authoredOn="2020-06-01")], [400, 400, 500]),
        ([order(status="stopped", authoredOn="2020-03-01")], [100, 400, None]),
        ([order(status="stopped", authoredOn="2015-01-01"), order(authoredOn="2020-06-01")], [None, None, 400]),
        ([order(status="no-such-status")], [None] * 3),
        ([order(status="completed", dispenseRequest=SUPPLY)], [400, 100, 100]),
        ([order({}, dispenseRequest=SUPPLY)], [500] * 3),
        (
            [order(**STATEMENT, status="completed", effectivePeriod={"start": "2020-01", "end": "2020-04"})],
            [100, 400, 100],
        ),
        ([order(), order(**STATEMENT, dateAsserted="2020-02-01")], [400] * 3),
        *(([order(status=status)], [100] * 3) for status in ("entered-in-error", "cancelled", "draft", "not-taken")),
        ([order(doNotPerform=True)], [100] * 3),
        ([order(drug={"medicationReference": {"reference": "Medication/absent"}})], [None] * 3),
    ],
)
def test_periods_and_statuses(export, orders, ledd):
    assert export(AZILECT, *orders).column("ledd") == ledd


def observation(code, day=DAYS[0], **others):
    about = {"resourceType": "Observation", "code": {"coding": [{"code": "other"}, {"code": code}]}} | SUBJECT
    return about | {"effectiveDateTime": f"{day}T23:58:16-04:00"} | others


def test_scores_keep_their_local_day_and_no_name_is_stored(export):
    site = export(
        observation("72172-0", valueQuantity={"value": 26, "unit": "{score}"}),
        observation("panel", DAYS[1], component=[observation("72172-0", valueString="25")]),
        observation("72172-0", DAYS[2], valueInteger=3, status="entered-in-error"),
        observation("72172-0", "2020-10-10", dataAbsentReason={"text": "refused"}),
        observation("77715-1", valueQuantity={"value": 80}),
    )
    assert (site.values("moca"), site.column("label")) == ({DAYS[0]: 26, DAYS[1]: 25}, list(DAYS))
    assert site.values("schwab_england") == {DAYS[0]: 80}
    assert site.source.files.filter(file="a.ndjson").select("rows_read", "rows_used").row(0) == (5, 3)
    assert "Secret" not in repr(site.content())


@pytest.mark.parametrize(("status", "cohort"), [("confirmed", "patient"), ("refuted", "other")])
def test_a_bundle_refers_by_urn(read, status, cohort):
    condition = {
        "resourceType": "Condition",
        "code": {"coding": [{"code": "49049000"}]},
        "verificationStatus": {"coding": [{"code": status}]},
        "subject": {"reference": "urn:uuid:77"},
    }
    bundle = {
        "resourceType": "Bundle",
        "entry": [{"fullUrl": "urn:uuid:77", "resource": PATIENT}, {"resource": condition}],
    }
    people = read({"bundle.json": json.dumps(bundle, indent=1)}).people
    assert {key: person["cohort"] for key, person in people.items()} == {"p": cohort}


def test_a_search_is_no_id(export):
    site = export(
        AZILECT,
        AZILECT,
        observation("72172-0", valueInteger=20),
        observation("72172-0", valueInteger=9, subject={"reference": "Patient?identifier=mrn|7"}),
    )
    assert (list(site.people), "no_key" in site.codes) == (["p"], True)


def test_a_number_with_an_exponent(read):
    text = lines(PATIENT, *VISITS, order()).replace('"frequency": 3', '"frequency": 3e0')
    assert read({"a.ndjson": text}).column("ledd") == [300] * 3


def test_gzip_and_utf_16(read):
    files = {"a.ndjson.gz": gzip.compress(lines(PATIENT, *VISITS).encode()), "b.jsonl": lines(order()).encode("utf-16")}
    assert read(files).column("ledd") == [300] * 3
    with pytest.raises(InputError, match="cut short"):
        read({"a.ndjson.gz": files["a.ndjson.gz"][:-9]})
    with pytest.raises(InputError, match="unpacks to over"):
        read({"a.ndjson.gz": gzip.compress(bytes(20 * 1024**2))})


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (lines(order())[:-9], "not whole JSON from line 2"),
        ("[" * 101 + "]" * 101, "line 2 that is over 100 deep"),
        ("[" * 10**6, "line 2 that is over 100 deep"),
    ],
    ids=["cut", "deep", "bottomless"],
)
def test_damage_is_refused(read, tail, message):
    with pytest.raises(InputError, match=message):
        read({"a.ndjson": lines(PATIENT) + tail})


def test_elements_of_the_wrong_type_never_crash(export):
    rng = random.Random(0)

    def spoilt(value):
        if rng.random() < 0.06:
            return rng.choice([None, [], {}, "", "x", 0, -1, 1e30, True, [[1]], {"value": []}])
        if isinstance(value, dict):
            return {key: spoilt(each) for key, each in value.items()}
        return [spoilt(each) for each in value] if isinstance(value, list | tuple) else value

    whole = order(STEP, dosage(2, "mg", "tid", 2, when=["HS"]), dispenseRequest=SUPPLY, status="completed")
    site = export(
        *(
            {key: spoilt(each) for key, each in whole.items()} | SUBJECT | {"authoredOn": "2020-01-01"}
            for _ in range(300)
        )
    )
    assert site.source.files.filter(file="a.ndjson")["rows_read"].item() == 300
