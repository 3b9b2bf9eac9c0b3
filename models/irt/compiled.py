"""How this family's loops are compiled."""

from collections.abc import Callable

from numba import njit


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Sums may be reordered, but NaN and infinity keep their meaning."""
    options = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "arcp"})
    compiled: Callable[P, R] = options(function)
    return compiled
