"""A prescription's text as the amounts, counts and times in it. Whatever is left over is only words."""

import re
import unicodedata
from collections.abc import Callable
from typing import Literal, NamedTuple

Kind = Literal[
    "amount",
    "total",
    "count",
    "ml",
    "number",
    "rate",
    "daily",
    "slot",
    "meals",
    "days",
    "whole_day",
    "times",
    "unclear",
]


class Token(NamedTuple):
    """`values` are an amount's mg or a rate's doses a day. `detail` is what an amount is per, or a slot's name."""

    kind: Kind
    values: tuple[float, ...] = ()
    detail: str = ""


_NUMBER_WORDS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "twelve": 12}
_TIMES = {"once": 1, "twice": 2, "thrice": 3}
_RESPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"\bl[- ]dopa\b", "levodopa"),
    (r"\b(apo|pk)[- ](go|merz)\b", r"\1\2"),
    (r"\b(c/l|cd/ld|ld/cd|carb/levo)\b", "carbidopa/levodopa"),
    (r"\b((?:[a-z]\.){2,}|[a-z](?:\.[a-z])+\b)", lambda match: match[0].replace(".", "") + " "),  # t.i.d.
    (r"^\s*\d+ hr\b|\b(for|x) ?\d+ ?(days?|weeks?|months?)\b|\b\d+ ?min(ute)?s?\.? (before|after)", " "),
    (r"\b(\d{4}),(?=\d{4}\b)", r"\1 "),
    (r"\b([1-9]),(\d\d0) ?(?=mg)", r"\1\2"),
    (r"(?<=\d),(?=\d)", "."),
    (
        r"\b(once|twice|thrice)(?= (a|per|each|every|daily|weekly|nightly|at|in)\b)",
        lambda match: f"{_TIMES[match[0]]} times",
    ),
    (rf"\b({'|'.join(_NUMBER_WORDS)})\b", lambda match: str(_NUMBER_WORDS[match[0]])),
    (r"\b(\d) (?:and )?(?:a half|1/2)(?![\d.])", r"\1.5"),
    (r"(?<![\d./])\b(?:1/2(?![\d./])|(?:1 |a )?half(?: a| of a)?\b(?! sinemet))", "0.5"),
    (r"(?<![\d./])\b1/4(?![\d./])", "0.25"),
    (r"(micrograms?|microgrammes?|mcg|\u03bcg|(?<![a-z])ug)\b", "mcg"),
    (r"milligram(me)?s?\b|(?<![a-z])mgs\b", "mg"),
]

_N = r"(?:\d+\.?\d*|\.\d+)"
_HOURS = r"(?:hours?|hrs?|heures?|h)"
_A_DAY = r"(?:(?:a|per|each|every|/) ?(?:day|d|jour)|par jour|daily)\b"
_UNITS = r"(?:tablets?|tabs?|capsules?|caps?|pills?|patch(?:es)?|films?|comprimes?|gelules?|cp)\b"
_AMOUNT = rf"{_N} ?(?:mcg|mg)?"
_SLOTS = {
    "morning": r"q? ?am|mane|om|mornings?|breakfast|waking|matin",
    "noon": r"noon|midday|lunch(?:time)?|midi",
    "afternoon": r"afternoons?",
    "evening": r"q? ?pm|evenings?|dinner|supper|soir",
    "night": r"q? ?hs|nocte|nightly|nights?|bedtime|coucher|on$",
}
_RATES = {"bid": 2, "bd": 2, "tid": 3, "tds": 3, "qid": 4, "qds": 4}
_WEEKDAYS = r"\b(?:mon|tues?|wed(?:nes)?|thur?s?|fri|sat(?:ur)?|sun)(?:days?)?\b"


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, re.findall(_N, text)))


def _mg(text: str) -> tuple[float, ...]:
    return tuple(value / 1000 if "mcg" in text else value for value in _numbers(text))


def _per_ml(match: re.Match[str]) -> Token:
    volume = float(match["volume"] or 1)
    return Token("amount", tuple(mg / volume for mg in _mg(match["mg"])), "mL") if volume else Token("unclear")


def _every(hours: float) -> Token:
    return Token("rate", (24 / hours,)) if hours else Token("unclear")


# At each place in the text, the first pattern that fits is taken.
_PATTERNS: list[tuple[str, Callable[[re.Match[str]], Token]]] = [
    (
        r"\b(or|then|until|up to|max\w*|titrat\w*|taper\w*|increas\w*|decreas\w*|reduc\w*|alternating|directed|"
        r"protocol|awake|wa|once|stat|ud|on ?call|stop\w*|hold|held|discontinu\w*|not|except|month\w*)\b|\d+ ?min",
        lambda _: Token("unclear"),
    ),
    (
        rf"({_N}) ?(ml|mg) ?(?:/|per) ?{_HOURS} ?(?:for|over|x|\u00d7) ?({_N}) ?{_HOURS}\b(?: ?{_A_DAY})?",
        lambda match: Token("whole_day", (float(match[1]) * float(match[3]),), match[2]),
    ),
    (rf"({_N} ?mg) ?(?:/|per) ?24 ?{_HOURS}\b", lambda match: Token("amount", _mg(match[1]), "24h")),
    (rf"({_N}) ?mg ?/ ?{_HOURS}\b", lambda match: Token("amount", (float(match[1]),), "h")),
    (rf"(?P<mg>(?:{_AMOUNT} ?/ ?)*?{_N} ?(?:mcg|mg)) ?(?:/|per|par|in) ?(?P<volume>{_N})? ?ml\b", _per_ml),
    (
        rf"({_N} ?(?:mcg|mg)) ?(?:/ ?(?:day|d)\b|(?:total daily|daily total))",
        lambda match: Token("total", _mg(match[1])),
    ),
    (
        r"(?<![\d.])[0-6](?:\.5|\.25)?(?: ?- ?[0-6](?:\.5|\.25)?){2,7}(?![\d.]| ?mg)",
        lambda match: Token("whole_day", (sum(_numbers(match[0])),), "units"),
    ),
    (rf"{_N} ?(?:-|to) ?{_N} ?(?:{_UNITS}|times|x\b|{_HOURS}\b)", lambda _: Token("unclear")),
    (rf"(?:\bq|\bevery) ?({_N}) ?{_HOURS}\b|\b({_N})[ -]?hourly", lambda match: _every(float(match[1] or match[2]))),
    (
        rf"\b(\d+) ?(?:times?|x|\u00d7|fois) ?{_A_DAY}|(?:\bx|\u00d7) ?(\d+) ?{_A_DAY}|\b(\d+) ?/ ?(?:day|d)\b",
        lambda match: Token("rate", _numbers(match[0])),
    ),
    (r"\b(\d) ?(?:times?|x) ?(?:(?:a|per|/) ?week|weekly)\b", lambda match: Token("days", (int(match[1]) / 7,))),
    (r"\b1 times\b", lambda _: Token("daily")),
    (
        rf"\b(\d) ?x ?(\d(?:\.5)?)\b(?! ?(?:\.|mg))(?: ?{_UNITS})?(?: ?{_A_DAY})?",
        lambda match: Token("whole_day", (float(match[1]) * float(match[2]),), "units"),
    ),
    (
        rf"(?<![\d.])(\d(?:\.\d+)?|\.\d+) ?(?:{_UNITS}|[x\u00d7](?= ?{_N} ?(?:mg|mcg|/)))",
        lambda match: Token("count", (float(match[1]),)),
    ),
    (r"(?:(?<![a-z])x|(\u00d7)) ?(\d+)\b", lambda match: Token("times", (float(match[2]),), match[1] or "")),
    (rf"({_N}) ?ml\b", lambda match: Token("ml", (float(match[1]),))),
    (
        r"\b(?:\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d|(?:0\d|1\d|2[0-3])[03]0(?! ?(?:mg|mcg)))\b",
        lambda match: Token("slot", detail=match[0]),
    ),
    (rf"{_AMOUNT}(?: ?\+ ?{_N} ?(?:mcg|mg)\b(?! ?/))+", lambda match: Token("amount", _mg(match[0]), "sum")),
    (
        rf"{_AMOUNT}(?:(?: ?[/;] ?|-| - (?=\d\d)){_AMOUNT})+|{_N} ?(?:mcg|mg)",
        lambda match: Token("amount", _mg(match[0]), "unit"),
    ),
    (_N, lambda match: Token("number", _numbers(match[0]))),
    (rf"\b({'|'.join(_RATES)})(?:ac|pc|wm|wc)?\b", lambda match: Token("rate", (_RATES[match[1]],))),
    (r"\b(every other day|alternate days|qod)\b", lambda _: Token("days", (0.5,))),
    (r"\b(weekly|(every|a|per) week)\b", lambda _: Token("days", (1 / 7,))),
    (r"\b(meals?|ac|pc)\b", lambda _: Token("meals")),
    (r"\bmwf\b", lambda _: Token("days", (3 / 7,))),
    (
        rf"{_WEEKDAYS}(?:\W+(?:and )?{_WEEKDAYS})*",
        lambda match: Token("days", (len(re.findall(_WEEKDAYS, match[0])) / 7,)),
    ),
    (rf"\b(?:q ?d(?:ay)?\b|od\b)|(?<![a-z]){_A_DAY}", lambda _: Token("daily")),
    *((rf"\b(?:{words})\b", lambda _, slot=slot: Token("slot", detail=slot)) for slot, words in _SLOTS.items()),
]
_SCANNER = [(re.compile(pattern), build) for pattern, build in _PATTERNS]
_WORD_OR_MARK = re.compile(r"[a-z]+|.", re.DOTALL)


def plain(text: str) -> str:
    """`text` in lower case, without accents, and with its numbers and units spelt one way."""
    spaced = re.sub(r"(?<=\d)(?=[\u00bc\u00bd])", " ", text.casefold())
    letters = unicodedata.normalize("NFKD", spaced).replace("\u2044", "/").replace("\u2013", "-")
    text = " ".join("".join(letter for letter in letters if not unicodedata.combining(letter)).split())
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    return " ".join(text.split())


def tokens(text: str) -> list[Token]:
    """The tokens of a `plain` text, in order."""
    found, position = [], 0
    while position < len(text):
        for pattern, build in _SCANNER:
            if match := pattern.match(text, position):
                found.append(build(match))
                break
        else:
            match = _WORD_OR_MARK.match(text, position)
        position = match.end() if match else len(text)
    return found
