"""People with their visits, observations and medications: what the harmoniser makes and the warehouse keeps."""

from dataclasses import dataclass

import polars as pl

from nigra.schemas.mapping import Mapping


@dataclass(frozen=True)
class Cohort:
    """Some or all of the people of one source."""

    mapping: Mapping
    participants: pl.DataFrame
    visits: pl.DataFrame
    observations: pl.DataFrame
    medications: pl.DataFrame


@dataclass(frozen=True)
class Harmonised(Cohort):
    """A cohort fresh from its files, with the account of every row."""

    findings: pl.DataFrame
    files: pl.DataFrame
    synthetic: bool
    scheme: str
    mismatched: list[str]  # people whose sex or age contradicts the history that was joined to them
