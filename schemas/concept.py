"""A concept is one thing that can be measured at a visit: an item, a total or a marker."""

from collections.abc import Iterable, Mapping
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict


class Strict(BaseModel):
    """Immutable data in which a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Derivation(Strict):
    """How a total follows from other concepts. `rule` names a function in `nigra.etl.harmonise.rules`."""

    rule: str = "sum"
    inputs: tuple[str, ...]
    reverse_scored: tuple[str, ...] = ()
    tolerance: float = 0.01  # how far a source's own total may differ without a finding


class OwnConcept(Strict):
    """A concept as a mapping file declares it."""

    description: str = ""
    unit: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    step: float | None = None  # every value is a multiple of this
    worse: Literal["higher", "lower"] | None = None  # a concept with a direction can be a model's outcome
    in_state: bool = False  # examined in a medication state


class Concept(OwnConcept):
    """An entry of the dictionary. The concepts of one `sitting` are taken from one row, never pieced together."""

    sitting: str | None = None
    is_never_a_fraction: bool = False  # a percent at which 0.8 can only be a spreadsheet's way of keeping 80%
    derivations: tuple[Derivation, ...] = ()  # of those that a source has the inputs for, the last one counts

    def or_from(self, inputs: Iterable[str], **derivation: object) -> Self:
        """This concept with a way to compute it, which yields to those it has already."""
        way = Derivation.model_validate({"inputs": tuple(inputs), **derivation})
        return self.model_copy(update={"derivations": (way, *self.derivations)})


def items(
    sitting: str, names: Mapping[str, str], maximum: int, *, minimum: int = 0, in_state: bool = False
) -> dict[str, Concept]:
    """Whole-number items of one form, from their names and short descriptions."""
    return {
        name: Concept(description=text, minimum=minimum, maximum=maximum, step=1, in_state=in_state, sitting=sitting)
        for name, text in names.items()
    }


def numbered(prefix: str, title: str, numbers: Iterable[int | str]) -> dict[str, str]:
    """Names and descriptions of items that are known by their numbers alone."""
    return {f"{prefix}_{number}": f"{title} item {number}" for number in numbers}


def total(
    description: str,
    inputs: Iterable[str],
    limits: tuple[float, float],
    *,
    worse: Literal["higher", "lower"] | None = "higher",
    in_state: bool = False,
    **derivation: object,
) -> Concept:
    """A concept that is computed from `inputs` wherever a source has them."""
    return Concept(
        description=description,
        minimum=limits[0],
        maximum=limits[1],
        worse=worse,
        in_state=in_state,
    ).or_from(inputs, **derivation)
