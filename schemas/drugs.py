"""Antiparkinsonian drugs: their names, and what each is worth in levodopa under each scheme."""

from typing import Literal, NamedTuple, get_args

Scheme = Literal["jost2023", "schade2020", "tomlinson2010"]
SCHEMES: tuple[str, ...] = get_args(Scheme)

TRIPLE = "levodopa+entacapone"


class Name(NamedTuple):
    """What a word says of a product."""

    drug: str
    form: str | None = None
    partner: str | None = None  # the decarboxylase inhibitor beside levodopa
    other_use: bool = False  # sold for a condition other than Parkinson's


_NAMES = {
    Name("levodopa"): "levodopa ldopa larodopa dopar bendopa",
    Name("levodopa", partner="carbidopa"): "sinemet careldopa cocareldopa dhivy atamet carbilev isicom dopicar nacom "
    "kinson syndopa menesit neodopaston levocarb",
    Name("levodopa", partner="benserazide"): "madopar modopar prolopa beneldopa cobeneldopa levopar madopark",
    Name("levodopa", partner="benserazide", other_use=True): "restex",
    Name("levodopa", "orally_disintegrating", "carbidopa"): "parcopa",
    Name("levodopa", "modified_release", "carbidopa"): "caramet lecado apodespan",
    Name("levodopa", "er_capsule_ipx066", "carbidopa"): "rytary numient",
    Name("levodopa", "er_capsule_ipx203", "carbidopa"): "crexont",
    Name("levodopa", "intestinal_gel", "carbidopa"): "duodopa duopa lcig",
    Name("levodopa", "inhaled"): "inbrija",
    Name(TRIPLE): "stalevo corbilta sastravi stanek",
    Name(TRIPLE, "intestinal_gel"): "lecigon lecigimon lecig",
    Name("foslevodopa", "injection_or_infusion"): "foslevodopa vyalev produodopa scyova",
    Name("melevodopa"): "melevodopa sirio",
    Name("mucuna"): "mucuna",
    Name("budipine"): "budipine",
    Name("carbidopa"): "carbidopa lodosyn foscarbidopa",
    Name("benserazide"): "benserazide benserazid",
    Name("entacapone"): "entacapone comtan comtess",
    Name("tolcapone"): "tolcapone tasmar",
    Name("opicapone"): "opicapone ongentys",
    Name("istradefylline"): "istradefylline nourianz nouriast",
    Name("pramipexole"): "pramipexole mirapex mirapexin sifrol oprymea pipexus",
    Name("ropinirole"): "ropinirole requip",
    Name("ropinirole", "modified_release"): "spiroco ralnea repinex raponer ipinnia ropiqual",
    Name("ropinirole", other_use=True): "adartrel",
    Name("rotigotine", "patch"): "rotigotine neupro leganto",
    Name("piribedil"): "piribedil trivastal clarium pronoran",
    Name("apomorphine"): "apomorphine",
    Name("apomorphine", "injection_or_infusion"): "apokyn apogo apokinon dacepton dopaceptin onapgo",
    Name("apomorphine", "sublingual"): "kynmobi",
    Name("bromocriptine"): "bromocriptine parlodel pravidel",
    Name("bromocriptine", other_use=True): "cycloset",
    Name("pergolide"): "pergolide permax",
    Name("lisuride"): "lisuride dopergin",
    Name("cabergoline"): "cabergoline cabaser",
    Name("cabergoline", other_use=True): "dostinex",
    Name("dihydroergocryptine"): "dihydroergocryptine almirid",
    Name("selegiline"): "selegiline eldepryl deprenyl jumex",
    Name("selegiline", "orally_disintegrating"): "zelapar",
    Name("selegiline", "patch", other_use=True): "emsam",
    Name("rasagiline"): "rasagiline azilect",
    Name("safinamide"): "safinamide xadago equfina onstryv",
    Name("zonisamide"): "zonisamide trerief",
    Name("zonisamide", other_use=True): "zonegran",
    Name("amantadine"): "amantadine symmetrel symadine mantadix pkmerz",
    Name("amantadine", "delayed_release"): "gocovri",
    Name("amantadine", "modified_release"): "osmolex",
    Name("trihexyphenidyl"): "trihexyphenidyl benzhexol trihexy artane tremin parkinane broflex",
    Name("biperiden"): "biperiden akineton",
    Name("procyclidine"): "procyclidine kemadrin",
    Name("benztropine"): "benztropine benzatropine cogentin",
    Name("tropatepine"): "tropatepine lepticur",
    Name("orphenadrine"): "orphenadrine disipal norflex",
}
NAMES = {word: name for name, words in _NAMES.items() for word in words.split()}

# Only these are looked for behind a misspelling. A rarer brand is too often near a plain word: Caramet, caramel.
OFTEN_MISSPELT = (
    *(word for word, name in NAMES.items() if word == name.drug),
    *"sinemet madopar stalevo mirapex mirapexin azilect gocovri ongentys careldopa beneldopa eldepryl".split(),
)
# Other drugs: those with similar names, and those that are often entered in a log of Parkinson's drugs.
LOOK_ALIKES = frozenset(
    """
    methyldopa methyldopate droxidopa dopamine rimantadine memantine ropivacaine entecavir fluorodopa
    rivastigmine exelon donepezil aricept galantamine pimavanserin nuplazid domperidone northera
    """.split()
)
# A few RxNorm codes, for records that have no name.
RXNORM = {
    "197444": "carbidopa 25 mg / levodopa 100 mg oral tablet",
    "308988": "carbidopa 25 mg / levodopa 100 mg extended release oral tablet",
    "1600914": "carbidopa 48.75 mg / levodopa 195 mg extended release oral capsule",
    "403851": "carbidopa 25 mg / entacapone 200 mg / levodopa 100 mg oral tablet",
}
ANTICHOLINERGICS = frozenset(
    ["trihexyphenidyl", "biperiden", "procyclidine", "benztropine", "tropatepine", "orphenadrine"]
)
PARTNERS = frozenset(["carbidopa", "benserazide"])

# When one drug of a class stops as another starts, the second replaces the first.
CLASSES = {
    **dict.fromkeys(["levodopa", TRIPLE, "foslevodopa", "melevodopa"], "levodopa"),
    **dict.fromkeys(["entacapone", "tolcapone", "opicapone"], "COMT inhibitor"),
    **dict.fromkeys(["selegiline", "rasagiline", "safinamide"], "MAO-B inhibitor"),
    **dict.fromkeys(["pramipexole", "ropinirole", "rotigotine", "piribedil", "cabergoline", "pergolide"], "agonist"),
}

# The release form that a strength of levodopa gives away.
CAPSULE_STRENGTHS = {
    **dict.fromkeys([95.0, 145.0, 195.0, 245.0], "er_capsule_ipx066"),
    **dict.fromkeys([140.0, 210.0, 280.0, 350.0], "er_capsule_ipx203"),
}
# Products that are named by the sum of levodopa and its partner.
SUMMED_STRENGTHS = {
    "benserazide": {62.5: 50.0, 125.0: 100.0, 187.5: 150.0, 250.0: 200.0},
    "carbidopa": {62.5: 50.0, 110.0: 100.0, 125.0: 100.0, 275.0: 250.0},
}
# European labels give pramipexole as its base, rounded. The factors are for the salt.
PRAMIPEXOLE_SALT = {
    0.088: 0.125,
    0.18: 0.25,
    0.35: 0.5,
    0.7: 1.0,
    1.1: 1.5,
    0.26: 0.375,
    0.52: 0.75,
    1.05: 1.5,
    1.57: 2.25,
    2.1: 3.0,
    2.62: 3.75,
    3.15: 4.5,
}
SALT_PER_BASE = 1.4286
# The mg that a rotigotine patch holds, as Japanese labels give it, are 2.25 times those that it releases in a day.
PATCH_CONTENTS = (2.25, 4.5, 6.75, 9, 13.5, 18)
# The mg a day outside which a dose is a slip of the unit or the decimal point. They are well beyond the labels' doses.
DAILY_MG = {
    **dict.fromkeys(["levodopa", TRIPLE, "foslevodopa"], (20, 6000)),
    "pramipexole": (0.02, 14),
    "ropinirole": (0.1, 60),
    "rotigotine": (0.25, 32),
    "rasagiline": (0.1, 4),
    "selegiline": (0.5, 40),
    "amantadine": (10, 900),
    "piribedil": (10, 600),
    "apomorphine": (0.5, 300),
    "bromocriptine": (0.5, 120),
    "dihydroergocryptine": (2, 200),
    **dict.fromkeys(["pergolide", "lisuride", "cabergoline"], (0.02, 12)),
}

Rule = Literal["levodopa", "linear", "comt", "boost", "fixed"]


class Factor(NamedTuple):
    """A drug's worth under each of SCHEMES, or None where a scheme has none.

    levodopa and linear: per mg a day. comt: a share of all the levodopa, counted once. boost: a share of levodopa and
    the COMT term together. fixed: mg a day, at any dose.
    """

    rule: Rule
    values: tuple[float | None, float | None, float | None]

    def under(self, scheme: str) -> float | None:
        return self.values[SCHEMES.index(scheme)]


_SWALLOWED = ("immediate_release", "orally_disintegrating", "oral_liquid")
_ORAL = (*_SWALLOWED, "modified_release")
_FACTORS: list[tuple[str, tuple[str, ...], Factor]] = [
    ("levodopa", _SWALLOWED, Factor("levodopa", (1, 1, 1))),
    ("levodopa", ("dual_release",), Factor("levodopa", (0.85, None, None))),
    ("levodopa", ("modified_release",), Factor("levodopa", (0.75, 0.75, 0.75))),
    ("levodopa", ("er_capsule_ipx066",), Factor("levodopa", (0.5, 0.5, None))),
    ("levodopa", ("intestinal_gel",), Factor("levodopa", (1.11, 1.11, 1.11))),
    ("levodopa", ("inhaled",), Factor("levodopa", (0.69, None, None))),
    ("foslevodopa", ("injection_or_infusion",), Factor("levodopa", (0.75, None, None))),
    (TRIPLE, ("immediate_release",), Factor("levodopa", (1, 1, 1))),
    # The gel's factor holds its entacapone already, so it takes no COMT share. Its morning dose counts as plain gel.
    (TRIPLE, ("intestinal_gel",), Factor("linear", (1.46, None, None))),
    ("entacapone", _ORAL, Factor("comt", (0.33, 0.33, 0.33))),
    ("tolcapone", _ORAL, Factor("comt", (0.5, 0.5, 0.5))),
    ("opicapone", _ORAL, Factor("comt", (0.5, 0.5, None))),
    ("istradefylline", _ORAL, Factor("boost", (0.2, None, None))),
    ("pramipexole", _ORAL, Factor("linear", (100, 100, 100))),
    ("ropinirole", _ORAL, Factor("linear", (20, 20, 20))),
    ("rotigotine", ("patch",), Factor("linear", (30.3, 30, 30))),
    ("piribedil", _ORAL, Factor("linear", (1, 1, 1))),
    ("apomorphine", ("injection_or_infusion",), Factor("linear", (10, 10, 10))),
    ("apomorphine", ("sublingual",), Factor("linear", (1.5, None, None))),
    ("bromocriptine", _ORAL, Factor("linear", (10, 10, 10))),
    ("pergolide", _ORAL, Factor("linear", (100, 100, 100))),
    ("lisuride", _ORAL, Factor("linear", (100, 100, 100))),
    ("cabergoline", _ORAL, Factor("linear", (66.67, 66.7, 66.7))),
    ("dihydroergocryptine", _ORAL, Factor("linear", (5, 5, 5))),
    ("selegiline", ("immediate_release", "oral_liquid"), Factor("linear", (10, 10, 10))),
    ("selegiline", ("orally_disintegrating", "sublingual"), Factor("linear", (80, 80, 80))),
    ("rasagiline", _ORAL, Factor("linear", (100, 100, 100))),
    ("safinamide", _ORAL, Factor("fixed", (150, 100, None))),
    ("zonisamide", _ORAL, Factor("fixed", (100, None, None))),
    ("amantadine", _SWALLOWED, Factor("linear", (1, 1, 1))),
    ("amantadine", ("modified_release",), Factor("linear", (1, None, None))),
    ("amantadine", ("delayed_release",), Factor("linear", (1.25, None, None))),
]
FACTORS = {(drug, form): factor for drug, forms, factor in _FACTORS for form in forms}
