"""The few kinds of random draw that the story is made of."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]


def factor(score: Array, spread: float) -> Array:
    """A log-normal multiplier with mean 1, from a standard normal score."""
    return np.exp(spread * score - spread**2 / 2)


def scatter(rng: Generator, size: int, spread: float) -> Array:
    """Independent log-normal multipliers with mean 1."""
    return factor(rng.standard_normal(size), spread)


def rate(rng: Generator, level: Array, top: ArrayLike = 4) -> Array:
    """Whole scores from 0 to `top`: the number of noisy thresholds that `level` passes. Their mean is near `level`."""
    blur = 0.35 * np.minimum(level, 1) * rng.standard_normal(level.shape, dtype=np.float32)
    return np.clip(np.floor(level + blur + rng.random(level.shape, dtype=np.float32)), 0, top).astype(np.int8)


def chance(rng: Generator, size: int, probability: float) -> pl.Expr:
    """A column that is true in about that share of `size` rows."""
    return pl.lit(pl.Series(rng.random(size) < probability))


def shares(rng: Generator, size: int, share: dict[str, float]) -> Array:
    """Labels in random order and in fixed shares, so that even a small cohort has the expected mix."""
    places = np.searchsorted(np.cumsum(list(share.values())), (np.arange(size) + 0.5) / size)
    return rng.permutation(np.array(list(share))[places])


def numbered(stem: str, count: int) -> list[str]:
    """The names `stem`1 to `stem``count`."""
    return [f"{stem}{number}" for number in range(1, count + 1)]


def columns(names: Sequence[str], values: Array) -> list[pl.Series]:
    """The columns of a matrix, by name."""
    return [pl.Series(name, column) for name, column in zip(names, values.T, strict=True)]
