"""A prescription's text with its numbers and units spelt one way, and without remarks that hold no dose."""

import re
import unicodedata
from collections.abc import Callable

NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
HOURS = r"(?:hours?|hrs?|heures?|h)"
UNITS = r"(?:tablets?|tabs?|tbl|capsules?|caps?|pills?|patch(?:es)?|films?|comprimes?|gelules?|cp)\b"

_COUNTING = (
    "one two three four five six seven eight nine ten eleven twelve",
    "une deux trois quatre cinq",
    "eine zwei drei vier funf",
)
_NUMBER_WORDS = {word: number for words in _COUNTING for number, word in enumerate(words.split(), 1)}
_TIMES = {"once": 1, "twice": 2, "thrice": 3}
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "tt": 2, "ttt": 3}
_LEVODOPA = r"(?:(?:carbidopa|levodopa|sinemet|madopar|rytary|apomorphine|apokyn)[ /-]?)+"
_BESIDE = (
    r"(?:with|before|after|prior to) (?:each |every |the |all )?(?:doses? of )?"  # another drug, named for its timing
)
_DAYS = r"(?:days?'?|d)"
_QUANTITY = rf"(?:#|\b(?:quantity|qty|disp(?:ense)?)\b)[ :#]*({NUMBER})(?: {UNITS})?"

type _Rules = list[tuple[str, str | Callable[[re.Match[str]], str]]]

_NAMES: _Rules = [
    (r"\bl[- ]dopa\b", "levodopa"),
    (r"\b(apo|pk)[- ](go|merz)\b", r"\1\2"),
    (r"\b(c/l|cd[/-]ld|ld[/-]cd|carb[/-]levo)\b", "carbidopa/levodopa"),
    (r"\b((?:[a-z]\.){2,}|[a-z](?:\.[a-z])+\b)", lambda match: match[0].replace(".", "") + " "),  # t.i.d.
    (r"(micrograms?|microgrammes?|mcg|\u03bcg|(?<![a-z])ug)\b", "mcg"),
    (r"milligram(me)?s?\b|(?<![a-z])mgs\b", "mg"),
]
_NUMBERS: _Rules = [
    (r"\b(\d{4}),(?=\d{4}\b)", r"\1 "),  # 0900,2100
    (r"\b\d\d?(,\d\d?){2,}\b", lambda match: match[0].replace(",", ", ")),  # 8,12,16
    (r"\b([1-9]),(\d\d0) ?(?=mg)", r"\1\2"),  # 1,200 mg
    (r"(?<=\d),(?=\d)", "."),
    (rf"(?<![\d.])({NUMBER}) ?(?:g|grams?)\b", lambda match: f"{float(match[1]) * 1000:g} mg"),
    (
        r"\b(once|twice|thrice)(?=[ -](a|per|each|every|daily|weekly|nightly|at|in)\b)",
        lambda match: f"{_TIMES[match[0]]} times",
    ),
    (rf"\b({'|'.join(_NUMBER_WORDS)})\b", lambda match: str(_NUMBER_WORDS[match[0]])),
    (rf"\b(i{{1,3}}|iv)\b(?= {UNITS})|\b(i{{2,3}}|t{{2,3}})\b", lambda match: str(_ROMAN[match[0]])),
    (r"(?<![\d.])(\d+) \(\1\)", r"\1"),  # 3 (three) times
    (r"(?<![\d.-])\b(\d)(?: (?:and |& )?(?:a half|1[ -]half|1/2)(?![\d.])|-1/2(?![\d.]| ?-))", r"\1.5"),
    (rf"(?<![\d.])(\d) ({UNITS}) and a half", r"\1.5 \2"),
    (r"(?<![\d./])\b(?:1/2(?![\d./])|(?:1[ -]|a )?half(?: a| of a| of 1)?\b(?! sinemet))", "0.5"),
    (r"(?<![\d./-])\b(?:(\d) )?([13])/4(?![\d./])", lambda match: f"{int(match[1] or 0) + int(match[2]) / 4:g}"),
    (r"\b(?:(3)|1|a)[ -]quarters?(?: of a)?\b", lambda match: "0.75" if match[1] else "0.25"),
]
_SUPPLY: _Rules = [  # to one word, with its units a day
    (rf"{_QUANTITY}[ ,;]*(?:for |per |/ ?|{_DAYS} supply[ :]*)(\d+)(?: ?{_DAYS})?(?: supply)?", r" supply=\1/\2 "),
    (rf"{_QUANTITY}[ ,;(]*(\d+)[ -]?{_DAYS}(?: supply)?", r" supply=\1/\2 "),
    (rf"{_QUANTITY}|\b\d+[ -]?{_DAYS} supply|\brefills?[ :x]*\d+|\b\d+ refills?", " "),
]
_REMARKS: _Rules = [
    (
        rf"^\d+ hr\b|(?<=[a-z)] )(?<!per )24[ -]?(hr|hour)(?= (?:{UNITS}|er\b|extended|transdermal|oral))",
        " ",
    ),  # a release form
    (r"\b(for|x) ?\d+ ?(days?|weeks?|months?)\b(?! ?(a|per|each|/) ?(week|month))", " "),  # how long, not how often
    (
        rf"(?:{NUMBER}(?: ?(?:-|to) ?{NUMBER})?|\ban) ?(?:min(?:ute)?s?|{HOURS})\.? (?=before|after|prior)",
        lambda match: match[0] if re.search(r"(every|q) ?$", match.string[: match.start()]) else " ",
    ),
    (r"\bdo not (crush|chew|split|break|cut|divide)(,? (or )?(crush|chew|split|break|cut|divide))*", " "),
    (r"\bwith or without (food|meals)|\bfood or milk|\bother, specify|\bat the same time (each|every) day", " "),
    (
        rf"(\d.*)\b{_BESIDE}{_LEVODOPA}(?![ a-z/-]*\d+ ?(?:mg|/))",
        r"\1 ",
    ),
    (
        r"\b(evening|q? ?pm) (?:at|before) (bed(?:time)?|night|hs)\b",
        lambda match: match[0] if re.search(r"\d ?$", match.string[: match.start()]) else " bedtime",
    ),
    (r"\b12(:00)? ?(noon|midday)\b", "12pm"),
]
_RULES = [(re.compile(pattern), new) for pattern, new in (*_NAMES, *_NUMBERS, *_SUPPLY, *_REMARKS)]


def plain(text: str) -> str:
    """`text` in lower case, without accents, and respelt."""
    spaced = re.sub(r"(?<=\d)(?=[\u00bc-\u00be])", " ", text.casefold())
    letters = unicodedata.normalize("NFKD", spaced).replace("\u2044", "/")
    letters = re.sub(r"[\u2010-\u2015\u2212]", "-", letters)
    text = " ".join("".join(letter for letter in letters if not unicodedata.combining(letter)).split())
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())
