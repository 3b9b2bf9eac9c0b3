"""One prescription's dose and its worth in levodopa, or the reason that it has none."""

import re
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from math import isclose, isnan
from typing import Literal, NamedTuple

from nigra.etl.ledd.directions import daily_mg, is_by_supply, morning_mg, timing
from nigra.etl.ledd.products import Product, UnclearError, identify, is_look_alike, names_a_product, with_strength
from nigra.etl.ledd.spelling import plain
from nigra.etl.ledd.tokens import TIMINGS, Token, after_first_timing, tokens
from nigra.schemas.drugs import (
    ANTICHOLINERGICS,
    CLASSES,
    DAILY_MG,
    FACTORS,
    PARTNERS,
    PRAMIPEXOLE_SALT,
    SALT_PER_BASE,
    TRIPLE,
)

MAX_TEXT = 1000
BY_SUPPLY = "its dose is its quantity divided by its days' supply"
_AS_NEEDED = re.compile(
    r"prn|\b(as|if|when) (needed|required|necessary)\b|\b(q\d+h|qd|bid|tid|qid)p\b|"
    r"\b(si besoin|bei bedarf|sos|on demand|rescue)\b"
)
_USUAL_COUNTS = (0.5, 1, 1.5, 2, 2.5, 3, 4)
_MOST_ZONISAMIDE_MG = 50  # more is a dose for epilepsy


class Prescription(NamedTuple):
    """What a source says of one drug. NaN is a cell that could not be read."""

    drug: str | None
    strength: str | None = None
    directions: str | None = None
    strength_mg: float | None = None
    units_per_dose: float | None = None
    doses_per_day: float | None = None
    daily_mg: float | None = None
    only_parkinsons_drugs: bool = True


@dataclass(frozen=True)
class Dose:
    """`counted` in LEDD, `unknown` and so making it incomplete, listed `apart`, or `unrelated` to Parkinson's."""

    status: Literal["counted", "unknown", "apart", "unrelated"]
    note: str | None = None
    drug: str | None = None
    drug_class: str | None = None
    form: str | None = None
    strength_mg: float | None = None
    daily_mg: float | None = None
    timing: str = ""  # the times of day that it names
    rule: str | None = None
    factor: float | None = None
    led: float | None = None  # what it adds by itself
    comt_share: float = 0.0
    morning_mg: float = 0.0  # of a gel with entacapone


def read_dose(prescription: Prescription, scheme: str) -> Dose:
    """Work out `prescription` under `scheme`."""
    texts = [text or "" for text in (prescription.drug, prescription.strength, prescription.directions)]
    if not any(map(str.isalpha, texts[0])) or sum(map(len, texts)) > MAX_TEXT:
        return Dose("unknown", f"its name is missing or a bare code, or its text is over {MAX_TEXT} characters")
    name, strength, directions = map(plain, texts)
    try:
        product = identify(f"{name} {strength}")
    except UnclearError as error:
        return Dose("unknown", str(error))
    if product is None:
        if prescription.only_parkinsons_drugs and not is_look_alike(name):
            return Dose("unknown", "it is not a known Parkinson's drug")
        return Dose("unrelated", "it is not a Parkinson's drug")

    dose = Dose("counted", "its name was taken as a misspelling" if product.is_respelt else None)
    text, problem = f"{name} {strength} {directions}", None
    try:
        product, rest = _strength(product, tokens(name), tokens(strength), tokens(directions), prescription)
        _refuse_second_product(text)
        dose = replace(dose, timing=timing(product, rest))
        dose = _with_daily_mg(dose, product, rest, prescription)
    except UnclearError as error:
        problem = str(error)
    drug_class = CLASSES.get(product.drug, product.drug)
    dose = replace(dose, drug=product.drug, drug_class=drug_class, form=product.form, strength_mg=product.mg)
    if reason := _why_apart(product, dose, text):
        return replace(dose, status="apart", note=reason)
    try:
        return _with_factor(dose, scheme, text, problem)
    except UnclearError as error:
        return replace(dose, status="unknown", note=str(error))


def is_as_needed(text: str) -> bool:
    """Whether all of a plain `text` is to be taken only as needed."""
    return bool(_AS_NEEDED.search(text)) and not _has_regular_part(text)


def _refuse_second_product(text: str) -> None:
    """In "Sinemet tid and CR at night", one factor would be given to both."""
    rest = after_first_timing(text)
    if names_a_product(rest) and any(token.kind in TIMINGS for token in tokens(rest)):
        raise UnclearError("it may name two products; give each its own entry")


def _strength(
    product: Product, name: list[Token], strength: list[Token], directions: list[Token], prescription: Prescription
) -> tuple[Product, list[Token]]:
    """The product at the one strength that all of its fields give, and the directions that all of them hold."""
    is_dosed_elsewhere = any(field is not None for field in prescription[2:7])
    amounts, rest = _split(product, name, is_dosed_elsewhere=is_dosed_elsewhere)
    is_levodopa_mg = prescription.strength_mg is not None
    own_amounts, beside = _split(product, strength, is_dosed_elsewhere=True)
    if any(token.kind in ("amount", "number") for token in beside):
        raise UnclearError("it gives a range or a choice of strengths")
    written, rest = [amounts, own_amounts], rest + beside
    if prescription.strength_mg is not None:
        written.append([Token("amount", (prescription.strength_mg,), "unit")])
    if [token.kind for token in directions] == ["times"]:  # alone in its column, X2 is a ward's "two doses"
        raise UnclearError("it is for a set number of doses, not a daily rate")
    if not any(written) and product.mg is None and "amount" in (token.kind for token in directions[:2]):
        written[0], directions = _split(product, directions, is_dosed_elsewhere=False)
    readings = [with_strength(product, each, is_levodopa_mg=is_levodopa_mg) for each in written if each]
    strengths = [each.mg for each in (product, *readings) if each.mg is not None]
    if not all(isclose(mg, strengths[0]) for mg in strengths):
        raise UnclearError("its strength is unreadable, or is given twice and differently")
    return next(iter(readings), product), rest + directions


def _split(product: Product, found: list[Token], *, is_dosed_elsewhere: bool) -> tuple[list[Token], list[Token]]:
    """The tokens that give a strength, which come first or after a count, and the others."""
    found = list(dropwhile(lambda token: token.kind == "and", found))  # carbidopa and levodopa
    count = found[:1] if found and found[0].kind == "count" else []
    if count and count[0].detail == "restated":
        return [], found
    body = found[len(count) :]
    if [token.kind for token in body[:3]] == ["amount", "and", "amount"] and product.is_combination:
        body = [body[0], *body[2:]]
    amounts = list(takewhile(lambda token: token.kind == "amount", body))
    if amounts and amounts[0].detail == "mL":
        amounts = [amount for amount in amounts if amount.detail == "mL"]
    elif amounts and (not product.is_combination or len(amounts[0].values) > (2 if product.drug == TRIPLE else 1)):
        amounts = amounts[:1]  # a further amount is the dose, unless it is another ingredient's strength
    if not amounts and body and body[0].kind == "number":
        is_counted_too = count or (len(body) > 1 and body[1].kind in ("count", "number", "whole_day"))
        if body[0].values[0] in _USUAL_COUNTS and not (is_counted_too or is_dosed_elsewhere):
            return [], found  # "ropinirole 2 tid" could be mg or tablets
        amounts = [Token("amount", body[0].values, "unit")]
    return amounts, count + body[len(amounts) :]


def _with_daily_mg(dose: Dose, product: Product, directions: list[Token], prescription: Prescription) -> Dose:
    if prescription.daily_mg is not None:
        total = prescription.daily_mg
    else:
        if (units := prescription.units_per_dose) is not None:
            directions = [Token("count", (units,)), *directions]
        if (rate := prescription.doses_per_day) is not None:
            directions = [*directions, Token("rate", (rate,))]
        total = daily_mg(product, directions)
        dose = replace(dose, note=BY_SUPPLY) if is_by_supply(product, directions) else dose
    if isnan(total) or not total:
        raise UnclearError("its dose is unreadable or 0")
    is_split = (product.drug, product.form) == (TRIPLE, "intestinal_gel")
    return replace(dose, daily_mg=total, morning_mg=morning_mg(product, directions) if is_split else 0.0)


def _why_apart(product: Product, dose: Dose, text: str) -> str | None:
    if is_as_needed(text):
        return "it is taken as needed"
    if product.drug in ANTICHOLINERGICS:
        return "an anticholinergic counts only if shown to work, which records do not tell"
    if product.drug in PARTNERS:
        return "it has no effect without levodopa"
    if product.other_use or (product.drug == "zonisamide" and (dose.daily_mg or 0) > _MOST_ZONISAMIDE_MG):
        return "this product or dose is for another condition"
    return None


def _has_regular_part(text: str) -> bool:
    """Whether directions go on past a first frequency, as in "1 tid, and 1 more as needed"."""
    *others, _ = re.split(r"\b(?:and|plus|extra|additional|may|also)\b|[+;&]|[,.] (?=\d|take)", text)
    if "as needed:" in text:  # a heading, which holds for all that follows
        return False
    return any(token.kind in TIMINGS for part in others if not _AS_NEEDED.search(part) for token in tokens(part))


def _with_factor(dose: Dose, scheme: str, text: str, problem: str | None) -> Dose:
    entry = FACTORS.get((dose.drug or "", dose.form or ""))
    factor = entry.under(scheme) if entry else None
    if entry is None or factor is None:
        raise UnclearError(f"{scheme} has no factor for this drug in this form")
    dose = replace(dose, rule=entry.rule, factor=factor)
    if _AS_NEEDED.search(text):
        raise UnclearError("it mixes regular and as-needed doses")
    if any(token.kind == "negated" for token in tokens(text)):
        raise UnclearError("its text suggests that it is not being taken")
    if entry.rule == "comt":
        return replace(dose, led=0.0, comt_share=factor)
    if entry.rule == "boost" or (entry.rule == "fixed" and dose.drug != "zonisamide"):
        return replace(dose, led=factor if entry.rule == "fixed" else 0.0)
    if dose.daily_mg is None:
        raise UnclearError(problem)
    if entry.rule == "fixed":
        return replace(dose, led=factor)
    if dose.drug == "pramipexole":
        factor *= _salt_per_mg(dose.strength_mg or dose.daily_mg, text)
    least, most = DAILY_MG[dose.drug or ""]
    if not least <= dose.daily_mg <= most:
        raise UnclearError("its dose is far from any that is prescribed")
    if (dose.drug, dose.form) == (TRIPLE, "intestinal_gel"):
        morning_factor = FACTORS["levodopa", "intestinal_gel"].under(scheme) or factor
        factor += (morning_factor - factor) * dose.morning_mg / dose.daily_mg
        return replace(dose, factor=factor, led=dose.daily_mg * factor)
    comt_share = FACTORS["entacapone", "immediate_release"].under(scheme) if dose.drug == TRIPLE else None
    return replace(dose, factor=factor, led=dose.daily_mg * factor, comt_share=comt_share or 0.0)


def _salt_per_mg(mg: float, text: str) -> float:
    """The series of pramipexole's base and salt strengths share no value, so a strength tells which it is."""
    if salt := PRAMIPEXOLE_SALT.get(round(mg, 4)):
        return salt / mg
    if re.search(r"\bbase\b", text):
        return SALT_PER_BASE
    if (mg * 8).is_integer() or re.search(r"\bsalt\b|hydrochloride|hcl", text):
        return 1.0
    raise UnclearError("its strength could be of pramipexole's base or of its salt")
