"""The MDS-UPDRS (Goetz 2008), by item number and topic, and the scales that are rated with it."""

from nigra.schemas.concept import Concept, items, total

_SIDES = ("right", "left")
_LIMBS = ("right arm", "left arm", "right leg", "left leg")
_BODY_PARTS = {
    "3_3": ("neck", *_LIMBS),
    "3_17": (*_LIMBS, "lip or jaw"),
    **dict.fromkeys(["3_4", "3_5", "3_6", "3_7", "3_8", "3_15", "3_16"], _SIDES),
}


def _part(part: int, topics: str, first: int = 1) -> dict[str, str]:
    names = {}
    for number, topic in enumerate(topics.split(", "), first):
        key = f"{part}_{number}"
        places = {letter: f", {place}" for letter, place in zip("abcde", _BODY_PARTS.get(key, ()), strict=False)}
        for letter, place in (places or {"": ""}).items():
            names[f"mds_updrs_{key}{letter}"] = f"MDS-UPDRS {part}.{number}{letter}: {topic}{place}"
    return names


PART_1_RATER = _part(1, "cognition, hallucinations, depression, anxiety, apathy, dopamine dysregulation")
PART_1_PATIENT = _part(1, "sleep, sleepiness, pain, urination, constipation, light-headedness, fatigue", first=7)
PART_2 = _part(
    2,
    "speech, saliva, swallowing, eating, dressing, hygiene, handwriting, hobbies, turning in bed, tremor, "
    "getting up, walking, freezing",
)
PART_3 = _part(
    3,
    "speech, facial expression, rigidity, finger tapping, hand movements, pronation and supination, toe tapping, "
    "leg agility, arising, gait, freezing, postural stability, posture, body bradykinesia, postural tremor, "
    "kinetic tremor, rest tremor, constancy of rest tremor",
)
PART_4 = _part(
    4,
    "time with dyskinesia, impact of dyskinesia, time OFF, impact of fluctuations, complexity of fluctuations, "
    "OFF dystonia",
)

ITEMS = PART_1_RATER | PART_1_PATIENT | PART_2 | PART_3 | PART_4

# Stebbins 2013.
TREMOR_ITEMS = ["mds_updrs_2_10", *(name for name, topic in PART_3.items() if "tremor" in topic)]
PIGD_ITEMS = [f"mds_updrs_{number}" for number in ("2_12", "2_13", "3_10", "3_11", "3_12")]

CONCEPTS = {
    **items("MDS-UPDRS I, rater", PART_1_RATER, 4),
    **items("MDS-UPDRS I, patient", PART_1_PATIENT, 4),
    **items("MDS-UPDRS II", PART_2, 4),
    **items("MDS-UPDRS III", PART_3, 4, in_state=True),
    **items("MDS-UPDRS IV", PART_4, 4),
    "mds_updrs_1_rater": total("MDS-UPDRS 1.1 to 1.6", PART_1_RATER, (0, 24), worse=None),
    "mds_updrs_1_patient": total("MDS-UPDRS 1.7 to 1.13", PART_1_PATIENT, (0, 28), worse=None),
    "mds_updrs_1": total("MDS-UPDRS Part I", PART_1_RATER | PART_1_PATIENT, (0, 52)),
    "mds_updrs_2": total("MDS-UPDRS Part II", PART_2, (0, 52)),
    "mds_updrs_3": total("MDS-UPDRS Part III", PART_3, (0, 132), in_state=True),
    "mds_updrs_4": total("MDS-UPDRS Part IV", PART_4, (0, 24)),
    "mds_updrs_total": total(
        "MDS-UPDRS Parts I to III", ["mds_updrs_1", "mds_updrs_2", "mds_updrs_3"], (0, 236), in_state=True
    ),
    "tremor": total("Tremor score, mean of 11 items", TREMOR_ITEMS, (0, 4), in_state=True, rule="mean"),
    "pigd": total("Postural instability and gait, mean of 5 items", PIGD_ITEMS, (0, 4), in_state=True, rule="mean"),
    "hoehn_yahr": Concept(
        description="Hoehn and Yahr stage", minimum=0, maximum=5, step=0.5, worse="higher", in_state=True
    ),
    "schwab_england": Concept(
        description="Schwab and England", unit="%", minimum=0, maximum=100, worse="lower", is_never_a_fraction=True
    ),
}
