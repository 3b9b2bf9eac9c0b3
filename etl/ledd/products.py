"""Which drug a text names, in what form, and how strong."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import lru_cache

from nigra.etl.ledd.tokens import Token
from nigra.schemas.drugs import (
    CAPSULE_STRENGTHS,
    LOOK_ALIKES,
    NAMES,
    OFTEN_MISSPELT,
    PARTNERS,
    PATCH_CONTENTS,
    SUMMED_STRENGTHS,
    TRIPLE,
)

_FORM_WORDS = {
    "intestinal_gel": r"intestinal|enteral|gel",
    "inhaled": r"inhal\w*",
    "patch": r"patch\w*|transderm\w*",
    "injection_or_infusion": r"inj\w*|inf|infusion|perfusion|subcut\w*|sc|pen|pump|ampoules?|syringes?",
    "sublingual": r"sublingual|sl",
    "orally_disintegrating": r"disintegrating|odt|orodispersible|lyophilis\w*",
    "oral_liquid": r"solution|soln|(?<!for )suspension|syrup|elixir|liquid|buvable",
    "dual_release": r"dual|madopar dr",
    "modified_release": r"cr|er|xl|xr|pr|lp|sr|sa|mr|la|rp|hbs|retard|depot|m/r|prolongee|modutab|"
    r"(extended|modified|prolonged|controlled|sustained|slow)[ -]?(release|rel)?",
}
_NAMED_STRENGTHS = re.compile(r"\b(half sinemet|sinemet plus|madopar (cr|hbs))\b")  # 100 mg of levodopa each
_TRIPLE_STRENGTHS = (50, 75, 100, 125, 150, 175, 200)
_ENTACAPONE_MG = 200


class UnclearError(Exception):
    """Why a prescription's dose cannot be told, in words that quote nothing from it."""


@dataclass(frozen=True)
class Product:
    """`mg` is of the ingredient that counts, for each `per`: a unit, a mL or 24h."""

    drug: str
    form: str
    partner: str | None = None
    other_use: bool = False
    is_branded: bool = False
    is_respelt: bool = False
    mg: float | None = None
    per: str = "unit"

    @property
    def is_combination(self) -> bool:
        return self.drug in ("levodopa", TRIPLE, "foslevodopa", "melevodopa")


@lru_cache(maxsize=65536)
def _known_word(word: str) -> str | None:
    """The dictionary's word that `word` is, or is a slip for."""
    if word in NAMES or word in LOOK_ALIKES or len(word) < 7:
        return word if word in NAMES else None
    near = [known for known in OFTEN_MISSPELT if known[0] == word[0] and abs(len(known) - len(word)) <= 1]
    alike = [known for known in near if known[:3] == word[:3]]
    return next(iter(get_close_matches(word, alike, n=1, cutoff=0.8) or get_close_matches(word, near, 1, 0.85)), None)


def is_look_alike(text: str) -> bool:
    return not LOOK_ALIKES.isdisjoint(re.findall("[a-z]+", text))


def names_a_product(text: str) -> bool:
    """Whether a plain `text` has the name of a drug or of a release form."""
    forms = r"\b(ir|immediate|dispersible|cr|er|xl|sr|mr|hbs|retard|release)\b"
    return bool(re.search(forms, text)) or any(map(_known_word, re.findall("[a-z]+", text)))


def identify(text: str) -> Product | None:
    """The antiparkinsonian product that a plain `text` names, without its strength."""
    words = {word: known for word in re.findall("[a-z]+", text) if (known := _known_word(word))}
    names = [NAMES[known] for known in words.values()]
    drugs = {name.drug for name in names}
    partner = next((name.partner or name.drug for name in names if name.partner or name.drug in PARTNERS), None)
    if not drugs:
        if "dopa" in text and not is_look_alike(text):
            raise UnclearError("it may be a levodopa product, but its name is not known")
        return None
    drugs = drugs - PARTNERS or drugs
    if TRIPLE in drugs or drugs >= {"levodopa", "entacapone"}:
        drugs = drugs - {"levodopa", "entacapone"} | {TRIPLE}
    if len(drugs) > 1:
        raise UnclearError("it names more than one drug")
    written = (form for form, pattern in _FORM_WORDS.items() if re.search(rf"(?<![a-z])({pattern})(?![a-z])", text))
    product = Product(
        drugs.pop(),
        form=next((name.form for name in names if name.form), None) or next(written, "immediate_release"),
        partner=partner,
        other_use=any(name.other_use for name in names),
        is_branded=any(name.partner for name in names),
        is_respelt=any(word != known for word, known in words.items()),
    )
    if _NAMED_STRENGTHS.search(text):
        return replace(product, mg=100.0, form="modified_release" if "half" in text else product.form)
    return product


def with_strength(product: Product, amounts: Sequence[Token], *, is_levodopa_mg: bool = False) -> Product:
    """`product` at the strength of `amounts`. With `is_levodopa_mg`, a lone number is known not to be a sum."""
    values, per = [value for amount in amounts for value in amount.values], amounts[-1].detail or "unit"
    if product.is_combination:
        mg = _levodopa_mg(product, values, is_plain=is_levodopa_mg or per == "mL")
    elif per == "sum" or (len(set(values)) == 1 and len(values) <= 2):
        mg = sum(values) if per == "sum" else values[0]
    else:
        raise UnclearError("it gives a range or a choice of strengths")
    per = "unit" if per == "sum" else per
    if per == "h":
        if product.form != "patch":
            raise UnclearError("a pump's rate needs its hours a day")
        mg, per = round(mg * 24 * 2) / 2, "24h"
    if product.drug == "rotigotine" and per == "unit" and mg in PATCH_CONTENTS:
        raise UnclearError("its strength could be what the patch holds, not what it releases in a day")
    form = product.form
    if product.drug == "levodopa" and (len(values) > 1 or form == "modified_release"):
        form = CAPSULE_STRENGTHS.get(mg, form)
    if product.drug == "amantadine" and mg in (68.5, 137, 274):
        form = "delayed_release"
    if product.drug == "selegiline" and mg == 1.25:
        form = "orally_disintegrating"
    if per == "mL" and form == "immediate_release":
        form = "injection_or_infusion" if product.drug == "apomorphine" else "oral_liquid"
    return replace(product, mg=mg, per="24h" if form == "patch" else per, form=form)


def may_be_sum(product: Product, mg: float) -> bool:
    """Whether `mg` may include the benserazide, by which such products are named."""
    return product.partner == "benserazide" and mg % 62.5 == 0


def _levodopa_mg(product: Product, values: list[float], *, is_plain: bool) -> float:
    """Position never identifies levodopa: of two parts it is the larger."""
    entacapone_mg = max(values) if product.form == "intestinal_gel" else _ENTACAPONE_MG
    if product.drug == TRIPLE and len(values) == 3 and entacapone_mg in values:
        values.remove(entacapone_mg)
    if len(values) == 2 and min(values) > 0 and round(max(values) / min(values)) in (4, 10, 20):
        return max(values)
    if len(values) > 1:
        raise UnclearError("its strengths are not those of a levodopa product")
    (mg,) = values
    if product.drug == TRIPLE:
        is_clear = mg in _TRIPLE_STRENGTHS or product.form == "intestinal_gel"
    elif product.form.startswith("er_capsule"):
        is_clear = CAPSULE_STRENGTHS.get(mg) == product.form or mg > max(CAPSULE_STRENGTHS)
    elif product.partner is None or product.form == "intestinal_gel":
        is_clear = mg >= 10 or is_plain
    elif (
        product.is_branded
        and mg in SUMMED_STRENGTHS[product.partner]
        and not (is_plain and product.partner == "carbidopa")
    ):
        return SUMMED_STRENGTHS[product.partner][mg]
    elif is_plain:
        is_clear = mg >= 50 or product.form == "oral_liquid"
    else:
        may_be_partner = mg < 50 or (mg == 50 and product.partner == "carbidopa")
        is_clear = not may_be_partner and mg not in (62.5, 110, 125, 187.5, 250, 275) and not may_be_sum(product, mg)
    if not is_clear:
        raise UnclearError("its one number could be levodopa, its partner or their sum")
    return mg
