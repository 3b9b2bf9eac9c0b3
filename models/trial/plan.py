"""The planner: a sample size for each population, with and without prognostic adjustment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any, Literal

import numpy as np
import polars as pl

from nigra.errors import InputError, UnsupportedDataError
from nigra.models.frames import Bools, Floats, Frame, as_kind, kind_of
from nigra.models.jobs import one_thread
from nigra.models.trial import cautions
from nigra.models.trial.design import Design
from nigra.models.trial.enrichment import Rule
from nigra.models.trial.entry import Entrants, FollowUp
from nigra.models.trial.estimates import Estimator, Jackknife, Progression
from nigra.models.trial.prognosis import Prognosis, prognosis

EVERYONE = "everyone"


def _with_interval(name: str, kind: type) -> dict[str, type]:
    return {name: kind, f"{name}_lower": kind, f"{name}_upper": kind}


_COLUMNS = {
    "population": str,
    "adjusted": bool,
    **_with_interval("per_arm", int),
    "total": int,
    **_with_interval("to_screen", int),
    **_with_interval("relative_size", float),
    "eligible": float,
    "people": int,
    **_with_interval("slope", float),
    **dict.fromkeys(["intercept_sd", "slope_sd", "intercept_slope_covariance", "noise_sd", "variance_left"], float),
    **_with_interval("effect_size", float),
    "reason": str,
}


@dataclass(frozen=True)
class Plan:
    design: Design
    table: Frame  # a row for each population and analysis; one that cannot be sized has a `reason`
    weights: Frame | None  # of the prognostic score: the change in slope for each SD of a measure
    cautions: list[str]
    follow_up: FollowUp  # what everyone's progression is estimated from

    def power_curve(self, per_arm: Sequence[int] | None = None) -> Frame:
        """Each design's `power`, with its 95% interval, at these sizes of an arm or up to twice the first design's."""
        designs = pl.DataFrame(self.table).drop_nulls("per_arm")
        sizes = np.unique(np.linspace(1, 2 * designs["per_arm"][0], 100).round() if per_arm is None else per_arm)
        curves = (
            pl.DataFrame({"population": row["population"], "adjusted": row["adjusted"], "per_arm": sizes}).with_columns(
                pl.col("per_arm").cast(pl.Int64),
                **{
                    f"power{end}": self.design.power_at(sizes, row[f"effect_size{end}"])
                    for end in ("", "_lower", "_upper")
                },
            )
            for row in designs.iter_rows(named=True)
        )
        return as_kind(pl.concat(curves), kind_of(self.table))


def plan_trial(
    visits: Frame,
    outcome: str,
    design: Design | None = None,
    *,
    enrich: Sequence[str] = (),
    adjust_for: Sequence[str] = (),
    worse: Literal["higher", "lower"] | None = None,
    entry_years: float | None = None,
    ends: str | None = None,
    seed: int = 0,
) -> Plan:
    """Size a trial of people like those in `visits`, who each enter at their first visit with the outcome.

    Whatever selects or scores people is read as of entry. Its effect is estimated from later visits alone, because
    the entry visit's noise would otherwise come back as regression to the mean.

    Args:
        visits: A row for each visit of the people whom the trial would draw on.
        outcome: The column whose progression is to be slowed.
        design: By default, two years of quarterly visits.
        enrich: Rules that each make a population, such as "state=2..4"; a name alone takes its upper half.
        adjust_for: The columns that a prognostic score may use.
        worse: Which way the outcome worsens. Given this, an outcome that improves is refused.
        entry_years: Nobody enters before this time.
        ends: A column with the time, if any, after which a person's values stop counting, as when treatment starts.
            The trial is taken to lose people to it as the cohort did, on top of its dropout.
        seed: Deals people into folds and into the jackknife's groups.

    Raises:
        UnsupportedDataError: Follow-up is too short, or the outcome does not clearly progress.
    """
    if isinstance(enrich, str) or isinstance(adjust_for, str):
        raise InputError('enrich and adjust_for each take a list, such as ["latent_time"].')
    if worse not in ("higher", "lower", None):
        raise InputError('worse must be "higher", "lower" or None.')
    design, rules = design or Design(), [Rule.parse(text) for text in enrich]
    entrants = Entrants.of(visits, outcome, [*(rule.column for rule in rules), *adjust_for], entry_years, ends)
    jackknife = Jackknife(np.random.default_rng(seed).permutation(len(entrants)))
    planner = _Planner(Estimator(entrants, design, jackknife), outcome, worse, adjust_for)
    rules = list(dict.fromkeys(rule.settled(entrants.known[rule.column]) for rule in rules))
    with one_thread():
        rows = [row for rule in (None, *rules) for row in planner.rows(rule)]
    table, kind = pl.DataFrame(rows, _COLUMNS), kind_of(visits)
    weights = as_kind(planner.prognosis.weights, kind) if table.drop_nulls("per_arm")["adjusted"].any() else None
    return Plan(design, as_kind(table, kind), weights, list(planner.cautions(table, rules)), planner.follow_up)


@dataclass(frozen=True)
class _Planner:
    estimator: Estimator
    outcome: str
    worse: str | None
    adjust_for: Sequence[str]

    @cached_property
    def follow_up(self) -> FollowUp:
        return self.estimator.entrants.follow_up.covering(self.estimator.design.years, self.outcome)

    @cached_property
    def everyone(self) -> Bools:
        return np.ones(len(self.estimator.entrants), dtype=bool)

    @cached_property
    def reference(self) -> Progression:
        return self.estimator.progression(self.follow_up, self.everyone, self.outcome, self.worse)

    @cached_property
    def prognosis(self) -> Prognosis:
        known = {name: self.estimator.entrants.known[name] for name in self.adjust_for}
        return prognosis(known, self._later(self.everyone), self.estimator.jackknife.order)

    def rows(self, rule: Rule | None) -> Iterator[dict[str, Any]]:
        """The population's plain design, then its adjusted one."""
        course, admitted, screened = self.reference, self.everyone, self.everyone
        label = {"population": str(rule or EVERYONE), "adjusted": False}
        try:
            if rule:
                values = self.estimator.entrants.known[rule.column]
                admitted, screened = rule.admits(values), ~np.isnan(values)
                if admitted.sum() in (0, screened.sum()):
                    raise UnsupportedDataError(
                        f"The rule admits {'everyone' if admitted.any() else 'nobody'} at entry; change its limits."
                    )
                course = self.estimator.progression(self._later(admitted), admitted, self.outcome, self.worse)
            samples = self.estimator.jackknife.samples
            eligible = (samples & admitted).sum(axis=1) / (samples & screened).sum(axis=1)
            yield label | self._sized(course, eligible, np.ones(len(samples)))
            if self.adjust_for:
                label["adjusted"] = True
                left = self.estimator.variance_left(self._later(admitted), admitted, self.prognosis.scores)
                yield label | self._sized(course, eligible, left)
        except UnsupportedDataError as refusal:
            if not (rule or label["adjusted"]):
                raise
            yield label | {"reason": str(refusal)}

    def cautions(self, table: pl.DataFrame, rules: Sequence[Rule]) -> Iterator[str]:
        design, entrants = self.estimator.design, self.estimator.entrants
        yield from cautions.about_follow_up(self.follow_up, design)
        if table["per_arm"].count() > 1:
            yield from cautions.about_stretch(
                self._later(self.everyone), design, "The gain from enriching or adjusting"
            )
        if lost := 1 - entrants.staying(self.everyone, [design.years])[0]:
            yield (
                f"By the last visit {lost:.0%} have stopped counting, on top of dropout, and the sizes allow for that. "
                "If they are those who progress fastest, the slope describes the rest better than it does everyone."
            )
        for name in dict.fromkeys(rule.column for rule in rules):
            if unknown := np.isnan(entrants.known[name]).sum():
                yield f"{unknown} of {len(entrants)} people have no {name} at entry, and count as not screened for it."
        if (table["per_arm"] < cautions.SMALL_ARM).any():
            yield f"Under {cautions.SMALL_ARM} an arm the normal approximation is generous: add two, and use a t-test."

    def _later(self, people: Bools) -> FollowUp:
        rows = self.estimator.entrants.follow_up.among(people)
        return rows.where(rows.years > 0).covering(self.estimator.design.years, f"{self.outcome} after entry")

    def _sized(self, course: Progression, eligible: Floats, left: Floats) -> dict[str, Any]:
        design, fit, effect_sizes = self.estimator.design, course.fit, course.effect_sizes / np.sqrt(left)

        def limits(replicates: Floats) -> tuple[float, float]:
            return self.estimator.jackknife.interval(replicates, course.people)

        def named(name: str, *figures: float | None) -> dict[str, float | None]:
            return dict(zip(_with_interval(name, float), figures, strict=True))

        lower, upper = limits(effect_sizes)
        least, most = limits(effect_sizes * np.sqrt(eligible))
        if not min(lower, least) > 0:
            raise UnsupportedDataError(
                "The data cannot put an upper limit on the sample size; choose another outcome or a larger cohort."
            )
        per_arm = [ceil(design.per_arm(size)) for size in (effect_sizes[0], upper, lower)]
        to_screen = [ceil(2 * per_arm[0] / eligible[0]), *(2 * ceil(design.per_arm(size)) for size in (most, least))]
        gain = effect_sizes / self.reference.effect_sizes
        return {
            **named("per_arm", *per_arm),
            "total": 2 * per_arm[0],
            **named("to_screen", *to_screen),
            **named("relative_size", *(size**-2 if size > 0 else None for size in (gain[0], *limits(gain)[::-1]))),
            "eligible": eligible[0],
            "people": int(course.people.sum()),
            **named("slope", course.slopes[0], *limits(course.slopes)),
            "intercept_sd": np.sqrt(fit.covariance[0, 0]),
            "slope_sd": np.sqrt(fit.covariance[1, 1]),
            "intercept_slope_covariance": fit.covariance[0, 1],
            "noise_sd": np.sqrt(fit.noise_variance),
            "variance_left": left[0],
            **named("effect_size", effect_sizes[0], lower, upper),
        }
