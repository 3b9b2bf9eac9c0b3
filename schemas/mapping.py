"""How a source's files map onto the warehouse. A user's mapping file and a built-in layout are the same thing."""

import re
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, ValidationError, model_validator

from nigra.errors import InputError, suggestion
from nigra.schemas.concept import Concept, OwnConcept, Strict
from nigra.schemas.instruments import CONCEPTS
from nigra.schemas.vocabulary import CODED_ROLES, RESERVED_NAMES, MedState

TICKS_PER_YEAR = {"date": 365.25, "days": 365.25, "weeks": 365.25 / 7, "months": 12.0, "years": 1.0}
VISIT_ROLES = {"label", "time", "age", "ledd", "med_state", "has_dbs"}
PERSON_ROLES = (
    *("sex", "cohort", "enrolled", "birth", "baseline", "baseline_age", "education_years", "low_education"),
    *("affected_side", "diagnosis", "died", "death", "treatment_start", "dbs"),
)
KEY_ROLES = ("participant", "label", "time", "measure", "value", "unit", "drug", "start", "stop")


class Origin(Strict):
    """Where a value comes from: a column, perhaps through codes, or a constant."""

    column: str | None = None
    codes: dict[str, str | float | bool] = {}  # keys may hold * and ?; the value "" means missing
    constant: str | None = None
    scale: float = Field(1, gt=0)  # multiplies a number, to bring it into the concept's unit
    optional: bool = False  # a file may lack the column without a finding

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.column is None) == (self.constant is None):
            raise ValueError("give either column or constant")
        return self


def _as_origins(value: object) -> list[object]:
    listed = value if isinstance(value, list | tuple) else [value]
    return [{"column": item} if isinstance(item, str) else item for item in listed]


# Of several origins, the first that has a value in a row gives it.
type Origins = Annotated[tuple[Origin, ...], BeforeValidator(_as_origins)]


class Table(Strict):
    """One kind of file. Each role names the column that plays it; docs/mapping.md describes them."""

    name: str | None = None  # tables with one name are layouts of one thing
    file: str = "*"
    requires: tuple[str, ...] = ()  # columns that tell it from a look-alike
    fills_gaps: bool = False  # what other tables say takes precedence
    where: dict[str, str] = {}
    unrated: tuple[str, ...] = ()
    participant: Origins = Field(min_length=1)
    # About the person
    sex: Origins = ()
    cohort: Origins = ()
    enrolled: Origins = ()
    birth: Origins = ()
    baseline: Origins = ()
    baseline_age: Origins = ()
    education_years: Origins = ()
    low_education: Origins = ()
    affected_side: Origins = ()
    diagnosis: Origins = ()
    died: Origins = ()
    death: Origins = ()
    treatment_start: Origins = ()
    dbs: Origins = ()
    # About the visit
    label: Origins = ()
    time: Origins = ()
    age: Origins = ()
    med_state: Origins = ()
    has_dbs: Origins = ()
    ledd: Origins = ()
    prefer_filled: Origins = ()
    prefer_latest: Origins = ()
    # What was measured. In a long table, `measures` gives the entries of the `measure` column, not column names.
    measures: dict[str, Origins] = {}
    off: dict[str, Origins] = {}
    on: dict[str, Origins] = {}
    measure: Origins = ()
    value: Origins = ()
    unit: Origins = ()
    # A prescription
    drug: Origins = ()
    strength: Origins = ()
    dose: Origins = ()
    dose_unit: Origins = ()
    directions: Origins = ()
    strength_mg: Origins = ()
    units_per_dose: Origins = ()
    doses_per_day: Origins = ()
    daily_mg: Origins = ()
    reported_ledd: Origins = ()
    start: Origins = ()
    stop: Origins = ()
    ongoing: Origins = ()
    for_parkinsons: Origins = ()
    only_parkinsons_drugs: bool = False  # so a name that is not recognised leaves LEDD unknown

    @cached_property
    def roles(self) -> dict[str, tuple[Origin, ...]]:
        """The roles that this table fills."""
        return {
            name: value for name, value in self if isinstance(value, tuple) and value and isinstance(value[0], Origin)
        }

    @cached_property
    def measure_columns(self) -> list[tuple[str, tuple[Origin, ...]]]:
        """The concepts that have columns of their own."""
        return [] if self.measure else [*self.measures.items(), *self.off.items(), *self.on.items()]

    @cached_property
    def keys(self) -> list[list[str]]:
        """What a file must have: for each key, the columns that can serve."""
        roles = [origins for role, origins in self.roles.items() if role in KEY_ROLES]
        return _columns(roles) + [[column] for column in self.where]

    @cached_property
    def contents(self) -> list[list[str]]:
        """What a file may lack in part: for each other role and measure, the columns that can serve."""
        roles = [origins for role, origins in self.roles.items() if role not in KEY_ROLES]
        return _columns(roles + [origins for _, origins in self.measure_columns])

    @property
    def has_visits(self) -> bool:
        return bool(self.measures or self.measure_columns or self.roles.keys() & VISIT_ROLES)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.measure) != bool(self.value) or (self.measure and not self.measures):
            raise ValueError("a long table needs measure, value and measures")
        if self.unit and any(
            origin.scale != 1 for origins in (self.value, *self.measures.values()) for origin in origins
        ):
            raise ValueError("with a unit column, rows must be in the concept's own unit, so there can be no scale")
        is_log, is_list = self.start and self.stop and not self.has_visits, self.has_visits and not self.start
        if self.drug and (self.measures or not (is_log or is_list)):
            raise ValueError("a table of drugs needs start and stop, or else a visit's label or time, and no measures")
        for role in CODED_ROLES.keys() & self.roles.keys():
            allowed = set(CODED_ROLES[role].values())
            if any(set(origin.codes.values()) - allowed - {""} for origin in self.roles[role]):
                raise ValueError(f"the codes of {role} must give {', '.join(sorted(map(str, allowed))).lower()}")
        return self


def _columns(roles: list[tuple[Origin, ...]]) -> list[list[str]]:
    choices = ([origin.column for origin in origins if origin.column and not origin.optional] for origins in roles)
    return [columns for columns in choices if columns]


class Schedule(Strict):
    """For a study that names its visits. Rows with one label are one visit, even when they are dated apart."""

    months: dict[str, float] = {}  # when each visit is due; the label due at 0 is the baseline
    fold: dict[str, str] = {}  # labels that only fill the gaps of another visit
    repeat_mark: str | None = None  # with "#", M12#2 fills the gaps of M12
    not_visits: tuple[str, ...] = ()


class Grid(Strict):
    """For a clinic: the encounter nearest each due time, if within the window, is labelled as that visit."""

    every_months: float = Field(gt=0)
    window_months: float = Field(gt=0)


class Mapping(Strict):
    """Everything that Nigra must be told about a source."""

    format: Literal[1] = 1
    source: Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,39}$")]
    layout: Literal["flat", "redcap", "omop", "fhir", "pdbp"] = "flat"
    time_unit: Literal["date", "days", "weeks", "months", "years"] = "date"  # numbers count from baseline
    month_only: bool = False
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    missing: tuple[str, ...] = ()
    assume_state: MedState | None = None
    complete_medication_log: bool = False  # someone with no row in the log takes no Parkinson's drug
    skip_blank_forms: bool = False
    newest_file_wins: bool = False
    ignore_files: tuple[str, ...] = ()
    schedule: Schedule | None = None
    grid: Grid | None = None
    same_people: dict[str, str] = {}  # id prefixes that mark people of another source
    concepts: dict[str, OwnConcept] = {}
    tables: tuple[Table, ...] = Field(min_length=1)

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def renamed(self, source: str) -> Self:
        try:
            return self.model_validate(self.model_dump(exclude_defaults=True) | {"source": source})
        except ValidationError:
            raise InputError("A source's name is a letter, then up to 39 letters, digits, _ or -.") from None

    @property
    def ticks_per_year(self) -> float:
        """Times stay in the source's own whole days or months until the last step, so that equal means equal."""
        return 12.0 if self.month_only else TICKS_PER_YEAR[self.time_unit]

    @cached_property
    def dictionary(self) -> dict[str, Concept]:
        """The built-in concepts and this source's own."""
        return CONCEPTS | {name: Concept(**dict(concept)) for name, concept in self.concepts.items()}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name in self.concepts:
            if name in CONCEPTS or name in RESERVED_NAMES or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
                raise ValueError(f"the concept name {name!r} is taken, or is not lower-case letters, digits and _")
        for name in {
            name for table in self.tables for name in table.measures | table.off | table.on
        } - self.dictionary.keys():
            raise ValueError(f"{name!r} is no known concept{suggestion(name, self.dictionary)}; declare your own ones")
        if not all(self.dictionary[name].in_state for table in self.tables for name in table.off | table.on):
            raise ValueError("on and off take only concepts that are examined in a state")
        if self.grid and self.schedule:
            raise ValueError("give a grid or a schedule, not both")
        if self.month_only and self.time_unit != "date":
            raise ValueError("month_only is for dates")
        visit_tables = [table for table in self.tables if table.has_visits]
        if self.schedule and not all(table.label for table in visit_tables):
            raise ValueError("with a schedule, every table of visits needs a label")
        is_longitudinal = any(table.time or table.label or table.start for table in self.tables)
        if not self.schedule and is_longitudinal and not all(table.time for table in visit_tables):
            raise ValueError("every table of visits needs a time, or a label and a schedule")
        return self
