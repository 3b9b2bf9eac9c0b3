"""How the models' loops are compiled: once per installation, to run without the GIL.

numba's cache watches only a kernel's own file. After changing a function that kernels in other files call, delete the
`__pycache__` folders under `models`.
"""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, with its arithmetic in the order written."""
    return _compiled(function, fastmath=False)


def fast_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`. Sums may be reordered, which lets them vectorise; infinities and NaN keep their meaning."""
    return _compiled(function, fastmath={"reassoc", "contract", "arcp"})


def _compiled[Function: Callable[..., Any]](function: Function, fastmath: bool | set[str]) -> Function:
    options = {"error_model": "numpy", "fastmath": fastmath, "no_cfunc_wrapper": True}
    compiled: Function = njit(cache=True, nogil=True, **options)(function)
    return compiled
