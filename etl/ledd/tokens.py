"""A prescription's plain text as the amounts, counts and times in it. Whatever is left over is only words."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from nigra.etl.ledd.spelling import HOURS, NUMBER, UNITS

type Kind = Literal[
    "amount",  # mg, of each ingredient; the detail is what they are per
    "count",  # tablets and the like
    "ml",
    "number",  # with no unit
    "total",  # mg a day
    "whole_day",  # a day's units, mL or mg, as the detail says
    "supply",  # units dispensed for each day
    "rate",  # doses a day; the detail tells one that follows from an interval
    "times",  # x3, which may be doses or tablets
    "daily",
    "slot",  # a time of day, or several
    "days",  # the share of days on which it is taken
    "meals",
    "awake",  # an interval holds for only a part of the day
    "divided",  # the quantity is that of the whole day
    "and",
    "unclear",
    "negated",  # it may not be taken at all
]
TIMINGS = ("rate", "daily", "slot", "whole_day")


class Token(NamedTuple):
    kind: Kind
    values: tuple[float, ...] = ()
    detail: str = ""


type _Build = Callable[[re.Match[str]], Token]

_A_DAY = r"(?:(?:a|per|each|every|/) ?(?:day|d|jour|tag)|par jour|daily|taglich|tgl)\b"
_A_WEEK = r"(?:(?:a|per|each|every|/) ?week|weekly)\b"
_MG = rf"{NUMBER} ?(?:mcg|mg)"
_AMOUNT = rf"{NUMBER} ?(?:mcg|mg)?"
_SLOTS = {
    "morning": r"q? ?am|mane|om|mornings?|breakfast|(?:a?wak|ris)(?:en)?ing|matin|morgens",
    "noon": r"noon|midday|lunch(?:time)?|midi|mittags",
    "midmorning": r"mid[ -]?morning",
    "afternoon": r"(?:mid[ -]?)?afternoons?|apres[ -]midi|nachmittags",
    "evening": r"q? ?pm|evenings?|dinner(?:time)?|supper(?:time)?|tea(?: ?time)?|soir|abends",
    "night": r"q? ?hs|nocte|nightly|nights?|night-?time|bed(?: ?time)?|coucher|nachts?|on$",
    "midnight": r"midnight|overnight",
}
_RATES = {"bid": 2, "bd": 2, "tid": 3, "tds": 3, "qid": 4, "qds": 4}
_ORDINALS = {"other": 2, "second": 2, "2nd": 2, "third": 3, "3rd": 3}
_WEEKDAY = r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?\b"
_HOUR = r"(?:[01]?\d|2[0-4])"
_CLOCK = rf"{_HOUR}(?:[:.][0-5]\d)? ?[ap]m|{_HOUR}[:h][0-5]\d|(?:0\d|1\d|2[0-3])[0134][05](?! ?(?:mg|mcg))"


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, re.findall(NUMBER, text)))


def _mg(text: str) -> tuple[float, ...]:
    return tuple(value / 1000 if "mcg" in text else value for value in _numbers(text))


def _ratio(kind: Kind, top: float, bottom: float, detail: str = "") -> Token:
    return Token(kind, (top / bottom,), detail) if bottom else Token("unclear")


def _per_ml(match: re.Match[str]) -> Token:
    volume = float(match["volume"] or 1)
    return Token("amount", tuple(mg / volume for mg in _mg(match["mg"])), "mL") if volume else Token("unclear")


def _is(kind: Kind, *values: float, detail: str = "") -> _Build:
    return lambda _: Token(kind, values, detail)


_DOUBTS: list[tuple[str, _Build]] = [
    (
        rf"\b(?:while |when )?awake\b|(?<![a-z]{{2}})wa\b|\bwaking (?:hours|day)|\bduring the day\b|\bdaytime\b|"
        rf"\b(?:from|between) (?:{_CLOCK}) ?(?:-|to|and) ?(?:{_CLOCK})|\bstarting at (?:{_CLOCK})",
        _is("awake"),
    ),
    (
        r"\b(stop\w*|hold|held|discontinu\w*|dc'?d|d/c|ceased?|not|no longer|never|previous\w*|former\w*|allerg\w*|"
        r"intoleran\w*|consider\w*|placebo|declined?|refused?|ended|inactive|paused?|cancel\w*|withdrawn|suspended|"
        r"expired|planned|(?:will|to) start|abgesetzt|pausiert|arret\w*)\b|^no\b",
        _is("negated"),
    ),
    (  # a choice, a limit or a change
        r"\b(or|then|until|up to|max\w*|titrat\w*|taper\w*|wean\w*|increas\w*|decreas\w*|reduc\w*|alternating|"
        r"protocol|once|stat|on ?call|except|skip\w*|omit\w*|instead|followed|double|third|demi|halbe?|"
        r"may|can|if|when)\b|[<>~?]",
        _is("unclear"),
    ),
    (rf"{NUMBER} ?(?:-|to) ?{NUMBER} ?(?:{UNITS}|times|x\b|{HOURS}\b|days)", _is("unclear")),  # 1-2 tablets
    (rf"{_WEEKDAY} ?(?:-|to|thru|through) ?{_WEEKDAY}(?! ?-)", _is("unclear")),  # Monday to Friday
    (r"\d+ ?min|\b(oz|mcl|tsp|teaspoon\w*|drops?|puffs?|sprays?|iu|kg)\b", _is("unclear")),  # other measures
    (r"(?<!at )(?<![\d:.])[1-3] am\b", _is("unclear")),  # "2 am, 1 pm" counts tablets more often than hours
]
_PUMPS: list[tuple[str, _Build]] = [
    (  # 2.5 ml/h for 16 h
        rf"({NUMBER}) ?(ml|mg) ?(?:/|per) ?{HOURS},? ?(?:for|over|x|\u00d7)? ?({NUMBER}) ?{HOURS}\b(?: ?{_A_DAY})?",
        lambda match: Token("whole_day", (float(match[1]) * float(match[3]),), match[2]),
    ),
    (rf"{NUMBER} ?ml ?(?:/|per) ?{HOURS}\b", _is("unclear")),  # without its hours
]
_STRENGTHS_PER: list[tuple[str, _Build]] = [
    (rf"({_MG}) ?(?:/|per) ?24 ?{HOURS}\b", lambda match: Token("amount", _mg(match[1]), "24h")),
    (rf"({NUMBER}) ?mg ?(?:/|per) ?{HOURS}\b", lambda match: Token("amount", (float(match[1]),), "h")),
    (rf"(?P<mg>(?:{_AMOUNT} ?[/-] ?){{0,3}}?{_MG}) ?(?:/|per|par|in) ?(?P<volume>{NUMBER})? ?ml\b", _per_ml),
]
_WHOLE_DAYS: list[tuple[str, _Build]] = [
    (rf"supply=({NUMBER})/(\d+)", lambda match: _ratio("supply", float(match[1]), float(match[2]))),
    (  # 300 mg/day; total daily dose 300 mg
        rf"({_MG}) ?(?:/ ?(?:day|d)\b|total daily|daily total)|"
        rf"(?:total daily(?: dose)?|daily total|tdd)(?: of|:)? ?({_MG})(?! ?/ ?\d)",
        lambda match: Token("total", _mg(match[1] or match[2])),
    ),
    (r"(?:in )?(?:\d )?(?:equally )?(?:divided|split)(?: (?:in|into|over) \d(?! times))?|in \d doses", _is("divided")),
    (  # 1-0.5-1-0
        r"(?<![\d.])[0-6](?:\.[257]5?)?(?: ?- ?[0-6](?:\.[257]5?)?){2,7}(?![\d.]| ?mg| ?- ?\d)",
        lambda match: Token("whole_day", (sum(_numbers(match[0])),), "units"),
    ),
]
_FREQUENCIES: list[tuple[str, _Build]] = [
    (  # q4h; 6-hourly
        rf"(?:\bq|\bevery) ?({NUMBER}) ?{HOURS}(?:\b|(?=wa\b))|\b({NUMBER})[ -]?hourly",
        lambda match: _ratio("rate", 24, float(match[1] or match[2]), "interval"),
    ),
    (  # 3 times a day; x3 daily; 3/day; 3 dd
        rf"\b(\d+) ?(?:times?|x|\u00d7|fois|mal|doses) ?{_A_DAY}|(?:\bx|\u00d7) ?(\d+) ?{_A_DAY}|"
        rf"\b(\d+) ?(?:/ ?(?:day|d)|dd)\b",
        lambda match: Token("rate", _numbers(match[0])),
    ),
    (rf"\b(\d) ?(?:times?|x|days?) ?{_A_WEEK}", lambda match: _ratio("days", int(match[1]), 7)),
    (r"(?:\bq|\bevery) ?(\d+) ?d(?:ays?)?\b", lambda match: _ratio("days", 1, int(match[1]))),
    (  # every third day; every other night
        rf"\bevery ({'|'.join(_ORDINALS)}) (?:day\b|(?=night|morning|evening))",
        lambda match: _ratio("days", 1, _ORDINALS[match[1]]),
    ),
    (r"\b1 times\b", _is("daily")),
    (  # 3 x 1
        rf"\b(\d) ?x ?(\d(?:\.5)?)\b(?! ?(?:\.|mg|mcg|ml))(?: ?{UNITS})?(?: times)?(?: ?{_A_DAY})?",
        lambda match: Token("whole_day", (float(match[1]) * float(match[2]),), "units"),
    ),
]
_CLOCK_TIMES: list[tuple[str, _Build]] = [
    (  # at 8, 12 and 16; (09 14 21)
        rf"(?:\bat |@ ?){_HOUR}(?:(?:,? and |, | & |[ -]){_HOUR})*(?: ?(?:[ap]m|h)\b)?(?=$|\)|[.;](?!\d)| {_A_DAY})|"
        rf"\(\d\d(?:,? \d\d)+\)",
        lambda match: Token("slot", (len(re.findall(r"\d+", match[0])),), match[0].strip("@at ()")),
    ),
    (
        rf"(?:\bat |@ ?)({_HOUR})\b(?![:.]\d| ?(?:[ap]m|mg|ml|{UNITS}|times))",
        lambda match: Token("slot", (1,), match[1]),
    ),
    (rf"\b(?:{_CLOCK})\b", lambda match: Token("slot", (1,), match[0])),
]
_QUANTITIES: list[tuple[str, _Build]] = [
    (  # 2 tablets; 2 x 100 mg. An amount in brackets after it may be that of the whole dose.
        rf"(?<![\d.])(1[0-6]|\d(?:\.\d+)?|\.\d+) ?(?:{UNITS}(?=( ?[(=] ?\d)?)|[x\u00d7](?= ?{NUMBER} ?(?:mg|mcg|/)))",
        lambda match: Token("count", (float(match[1]),), "restated" if match[2] and match[1] != "1" else ""),
    ),
    (r"(?:(?<![a-z])x|(\u00d7)) ?(\d+(?:\.\d+)?)\b", lambda match: Token("times", (float(match[2]),), match[1] or "")),
    (rf"({NUMBER}) ?ml\b", lambda match: Token("ml", (float(match[1]),))),
    (rf"{_AMOUNT}(?: ?\+ ?{_MG}\b(?! ?/))+", lambda match: Token("amount", _mg(match[0]), "sum")),  # 8 mg + 4 mg
    (  # 25/100; 25 mg-100 mg; 4 mg
        rf"{_AMOUNT}(?:(?: ?[/;] ?|-| - (?=\d\d)){_AMOUNT})+|{_MG}",
        lambda match: Token("amount", _mg(match[0]), "unit"),
    ),
    (NUMBER, lambda match: Token("number", _numbers(match[0]))),
]
_WORDS: list[tuple[str, _Build]] = [
    (rf"\b({'|'.join(_RATES)})(?:ac|pc|wm|wc)?\b", lambda match: Token("rate", (_RATES[match[1]],))),
    (r"\b(alternate (days|(?=nights|mornings))|qod\b|eod\b)", _is("days", 1 / 2)),
    (rf"\b{_A_WEEK}", _is("days", 1 / 7)),
    (r"\bmwf\b", _is("days", 3 / 7)),
    (rf"{_WEEKDAY}(?:\W+(?:and )?{_WEEKDAY})*", lambda match: _ratio("days", len(re.findall(_WEEKDAY, match[0])), 7)),
    (r"\b(?:(?:each|every) meal|meals?|ac|pc)\b", lambda match: Token("meals", detail=match[0])),
    (rf"\b(?:q ?d(?:ay|aily)?\b|od\b|everyday\b)|(?<![a-z]){_A_DAY}", _is("daily")),
    *((rf"\b(?:every )?(?:{words})\b", _is("slot", 1, detail=slot)) for slot, words in _SLOTS.items()),
    (r"\b(and|plus)\b|[&+]", _is("and")),
    # A word of time that nothing above has placed would change the dose in some way that was not understood.
    (
        r"\b(every|other|alternate|times|days?|\w*week\w*|fortnight\w*|month\w*|hour\w*|hrs?|twice|q\d+\w*)\b",
        _is("unclear"),
    ),
]
# At each place in the text, the first pattern that fits is taken.
_GRAMMAR = (*_DOUBTS, *_PUMPS, *_STRENGTHS_PER, *_WHOLE_DAYS, *_FREQUENCIES, *_CLOCK_TIMES, *_QUANTITIES, *_WORDS)
_SCANNER = [(re.compile(pattern), build) for pattern, build in _GRAMMAR]
_WORD_OR_MARK = re.compile(r"[a-z]+|.", re.DOTALL)


def _scan(text: str) -> Iterator[tuple[Token, int]]:
    position = 0
    while position < len(text):
        for pattern, build in _SCANNER:
            if match := pattern.match(text, position):
                yield build(match), match.end()
                break
        else:
            match = _WORD_OR_MARK.match(text, position)
        position = match.end() if match else len(text)


def tokens(text: str) -> list[Token]:
    """The tokens of a `plain` text, in order."""
    return [token for token, _ in _scan(text)]


def after_first_timing(text: str) -> str:
    return next((text[end:] for token, end in _scan(text) if token.kind in TIMINGS), "")
