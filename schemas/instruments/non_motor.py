"""Mood, autonomic function, sleep, impulse control and smell. Items are stored as answered, before any reversal."""

from nigra.schemas.concept import Concept, items, numbered, total

GDS = items("GDS-15", numbered("gds", "GDS-15", range(1, 16)), 1)
STAI = items("STAI", numbered("stai", "STAI", range(1, 41)), 4, minimum=1)
SCOPA = items("SCOPA-AUT", numbered("scopa_aut", "SCOPA-AUT", range(1, 26)), 3)
_RBD_SLEEP = "1 2 3 4 5 6_1 6_2 6_3 6_4 7 8 9"
_RBD_CONDITIONS = "stroke head_trauma parkinsonism restless_legs narcolepsy depression epilepsy inflammation other"
RBDSQ = items("RBDSQ", numbered("rbdsq", "RBDSQ", f"{_RBD_SLEEP} {_RBD_CONDITIONS}".split()), 1)
EPWORTH = items("Epworth", numbered("epworth", "Epworth", range(1, 9)), 3)
_QUIP_PAIRS = [f"{topic}_{question}" for topic in ("gambling", "sex", "buying", "eating") for question in (1, 2)]
QUIP = items("QUIP", numbered("quip", "QUIP", [*_QUIP_PAIRS, "hobbyism", "punding", "walkabout"]), 1)
UPSIT = items("UPSIT", numbered("upsit", "UPSIT", range(1, 41)), 1)
UPSIT_BOOKLETS = items("UPSIT", {f"upsit_booklet_{n}": f"UPSIT booklet {n}" for n in range(1, 5)}, 10)

CONCEPTS = {
    **GDS,
    "gds": total("Geriatric Depression Scale", GDS, (0, 15), reverse_scored=[f"gds_{n}" for n in (1, 5, 7, 11, 13)]),
    **STAI,
    "stai_state": total(
        "STAI state anxiety",
        list(STAI)[:20],
        (20, 80),
        reverse_scored=[f"stai_{n}" for n in (1, 2, 5, 8, 10, 11, 15, 16, 19, 20)],
    ),
    "stai_trait": total(
        "STAI trait anxiety",
        list(STAI)[20:],
        (20, 80),
        reverse_scored=[f"stai_{n}" for n in (21, 23, 26, 27, 30, 33, 34, 36, 39)],
    ),
    "stai": total("State-Trait Anxiety Inventory", ["stai_state", "stai_trait"], (40, 160)),
    **SCOPA,
    "scopa_aut": total("SCOPA-AUT", SCOPA, (0, 69), rule="scopa_aut"),
    **RBDSQ,
    "rbdsq": total("REM sleep behaviour disorder questionnaire", RBDSQ, (0, 13), rule="rbdsq"),
    **EPWORTH,
    "epworth": total("Epworth Sleepiness Scale", EPWORTH, (0, 24)),
    **QUIP,
    "quip": total("QUIP, short form", QUIP, (0, 7), rule="quip"),
    **UPSIT,
    **UPSIT_BOOKLETS,
    "upsit": total("UPSIT smell test", UPSIT, (0, 40), worse="lower", rule="sum_or_reported").or_from(UPSIT_BOOKLETS),
    "hamilton_depression": Concept(description="Hamilton depression scale", minimum=0, maximum=54, worse="higher"),
    "hamilton_anxiety": Concept(description="Hamilton anxiety scale", minimum=0, maximum=56, worse="higher"),
}
