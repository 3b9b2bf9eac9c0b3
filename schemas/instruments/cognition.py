"""Cognitive tests."""

from nigra.schemas.concept import Concept, items, numbered, total

_MOCA_ONE_POINT = (
    "trail cube clock_contour clock_numbers clock_hands lion rhinoceros camel digits_forward digits_backward vigilance "
    "fluency recall_1 recall_2 recall_3 recall_4 recall_5 date month year day place city"
)
MOCA = {
    **items("MoCA", numbered("moca", "MoCA", _MOCA_ONE_POINT.split()), 1),
    **items("MoCA", numbered("moca", "MoCA", ["serial_sevens"]), 3),
    **items("MoCA", numbered("moca", "MoCA", ["sentences", "abstraction"]), 2),
}
_SECTION_POINTS = {"visuospatial": 5, "naming": 3, "digits": 2, "letters": 1, "sevens": 3, "repetition": 2}
_SECTION_POINTS |= {"fluency": 1, "abstraction": 2, "recall": 5, "orientation": 6}
MOCA_SECTIONS = {
    f"moca_section_{name}": Concept(
        description=f"MoCA section: {name}", minimum=0, maximum=points, step=1, sitting="MoCA"
    )
    for name, points in _SECTION_POINTS.items()
}
_TRIALS = ["hvlt_trial_1", "hvlt_trial_2", "hvlt_trial_3"]
HVLT = {
    **items("HVLT-R", numbered("hvlt", "HVLT-R", ["trial_1", "trial_2", "trial_3", "delayed", "recognised"]), 12),
    **items("HVLT-R", numbered("hvlt", "HVLT-R", ["false_related", "false_unrelated"]), 6),
}
BENTON = items("Benton", numbered("benton", "Benton", range(1, 31)), 1)
LNS = items("LNS", numbered("lns", "LNS", [f"{length}{trial}" for length in range(1, 8) for trial in "abc"]), 1)
_T_SCORED = ("hvlt_recall", "hvlt_delayed", "hvlt_retention", "hvlt_discrimination", "semantic_fluency", "sdmt")

CONCEPTS = {
    **MOCA,
    **MOCA_SECTIONS,
    "moca": total("MoCA, with the education point", MOCA, (0, 30), worse="lower", rule="moca", tolerance=1).or_from(
        MOCA_SECTIONS, rule="moca", tolerance=1
    ),
    **HVLT,
    "hvlt_recall": total("HVLT-R total recall", _TRIALS, (0, 36), worse="lower"),
    "hvlt_retention": total(
        "HVLT-R retention", ["hvlt_delayed", *_TRIALS[1:]], (0, 12), worse="lower", rule="first_over_best_other"
    ),
    "hvlt_discrimination": total(
        "HVLT-R recognition discrimination",
        ["hvlt_recognised", "hvlt_false_related", "hvlt_false_unrelated"],
        (-12, 12),
        worse="lower",
        rule="first_less_others",
    ),
    **BENTON,
    "benton": total("Benton line orientation, 15 items", BENTON, (0, 15), worse="lower", rule="sum_of_half"),
    **LNS,
    "lns": total("Letter-number sequencing", LNS, (0, 21), worse="lower", rule="sum_until_stopped"),
    "semantic_fluency": Concept(description="Animals named", minimum=0, maximum=100, step=1, worse="lower"),
    "fluency_vegetables": Concept(description="Vegetables named", minimum=0, maximum=100, step=1),
    "fluency_fruit": Concept(description="Fruits named", minimum=0, maximum=100, step=1),
    "sdmt": Concept(description="Symbol digit modalities", minimum=0, maximum=110, step=1, worse="lower"),
    **{f"{name}_t": Concept(description=f"T score of {name}", minimum=-100, maximum=200) for name in _T_SCORED},
    **{
        f"{name}_scaled": Concept(description=f"Scaled score of {name}", minimum=-20, maximum=40)
        for name in ("benton", "lns")
    },
    **items(
        "Cognitive categorisation",
        {"cognitive_decline": "Decline is noted", "cognitive_disability": "It impairs function"},
        1,
    ),
    "cognitive_state": Concept(description="1 normal, 2 MCI, 3 dementia", minimum=1, maximum=3, step=1, worse="higher"),
}
