"""The errors that Nigra raises on purpose.

A message gives the cause and the remedy in a sentence. It may name files, lines and columns, but never a
participant's id or values: messages reach logs and Prefect's database.
"""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from traceback import extract_tb, format_exception


class NigraError(Exception):
    """Something that Nigra refused to do, or could not."""


class InputError(NigraError, ValueError):
    """A file, frame or setting that cannot be used as it is."""


class UnsupportedDataError(InputError):
    """Sound data that holds too little for the model that was asked for."""


class UnavailableError(InputError):
    """A folder, database or server that is not ready now, and may be later."""


class ConvergenceError(NigraError):
    """A fit that reached no usable answer."""


def explain(error: Exception) -> str:
    """A settings error in a clause. For a pydantic error, that is where and what its first fault is."""
    if not hasattr(error, "errors"):
        return str(error)
    fault = error.errors()[0]
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
    problem = "no such setting" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
    return f"{place}: {problem}" if place else problem


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A hint at the choice that `name` may be a slip for, to follow it in a message."""
    return "".join(f" (did you mean {match!r}?)" for match in get_close_matches(name, list(choices), n=1))


def internal_fault(error: BaseException) -> str:
    """An unforeseen error by its kind and place alone, since a library's message may quote the data."""
    frames = extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "nigra" in Path(frame.filename).parts[-5:]] or frames
    place = f" in {Path(ours[-1].filename).name}, line {ours[-1].lineno}" if ours else ""
    return f"Nigra failed with {type(error).__name__}{place}; please report it (NIGRA_DEBUG=1 shows the details)."


def safe_message(error: BaseException) -> str:
    """What may be said of any error, in a log or to a user."""
    if isinstance(error, NigraError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f' ({error.filename})' if error.filename else ''}."
    account = "".join(format_exception(error))  # with its causes, since libraries wrap the system's error
    if any(sign in account for sign in ("No space left on device", "database or disk is full")):
        return "The disk is full; free some space, and run this again."
    return internal_fault(error)
