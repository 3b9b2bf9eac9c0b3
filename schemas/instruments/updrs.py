"""Part III of the original UPDRS: 27 ratings, summed over body parts into items 18 to 31.

These are never the same concepts as the MDS-UPDRS items on the same topics: the anchors differ.
"""

from nigra.schemas.concept import items, total

_SIDES = ("right", "left")
_LIMBS = ("rue", "lue", "rle", "lle")
_SINGLE = {
    18: "speech",
    19: "facial expression",
    27: "arising",
    28: "posture",
    29: "gait",
    30: "postural stability",
    31: "body bradykinesia",
}
SUMMED = {
    20: ("rest tremor", ("face", *_LIMBS)),
    21: ("action tremor", _SIDES),
    22: ("rigidity", ("neck", *_LIMBS)),
    23: ("finger taps", _SIDES),
    24: ("hand movements", _SIDES),
    25: ("alternating movements", _SIDES),
    26: ("leg agility", _SIDES),
}
_RATINGS = {f"updrs_{number}": f"UPDRS {number}: {topic}" for number, topic in _SINGLE.items()} | {
    f"updrs_{number}_{part}": f"UPDRS {number}: {topic}, {part}"
    for number, (topic, parts) in SUMMED.items()
    for part in parts
}

ITEMS = [f"updrs_{number}" for number in range(18, 32)]

CONCEPTS = {
    **items("UPDRS III", _RATINGS, 4, in_state=True),
    **{
        f"updrs_{number}": total(
            f"UPDRS {number}: {topic}", [f"updrs_{number}_{part}" for part in parts], (0, 4 * len(parts)), in_state=True
        ).model_copy(update={"step": 1})
        for number, (topic, parts) in SUMMED.items()
    },
    "updrs_3": total("Original UPDRS Part III", ITEMS, (0, 108), in_state=True),
    # Estimates of the MDS-UPDRS III total, for patients only. They never stand in for mds_updrs_3.
    "mds_updrs_3_goetz": total(
        "MDS-UPDRS III, converted by Goetz 2012",
        ["updrs_3", "hoehn_yahr"],
        (0, 132),
        worse=None,
        in_state=True,
        rule="goetz",
    ),
    "mds_updrs_3_hentz": total(
        "MDS-UPDRS III, converted by Hentz 2015", ["updrs_3"], (0, 132), worse=None, in_state=True, rule="hentz"
    ),
}
