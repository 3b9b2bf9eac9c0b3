"""A SIMD number for numba kernels: one operation on `LANES` floats at once.

The models' matrices are too small to vectorise along a row, but every person (or posterior draw) goes through
the same arithmetic. So arrays keep `LANES` of them in their last axis, and a kernel reads as if written for one.
LLVM maps the type onto whatever vector registers the machine has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from nigra.models.frames import Floats

LANES = 16
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_CACHE_LINE = 64


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_LANES = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _as_vector(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    index = [*cgutils.unpack_tuple(builder, arguments[1]), context.get_constant(types.intp, 0)]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, array, index), _VECTOR.as_pointer())


def _index_type(array: Any) -> Any:
    if array.layout != "C" or array.dtype != types.float64:
        raise TypeError("Lanes live in C-contiguous float64 arrays.")
    return types.UniTuple(types.intp, array.ndim - 1)


def _load(_: Any, array: Any, index: Any) -> Any:
    """`array[*index, :]`."""
    return _LANES(array, _index_type(array)), lambda *call: call[1].load(_address(*call), align=8)


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[*index, :] = value`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(_as_vector(builder, arguments[2]), _address(context, builder, signature, arguments), align=8)

    return types.none(array, _index_type(array), value), generate


def _add_to(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[*index, :] += value`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(builder.fadd(builder.load(address, align=8), arguments[2], flags=["contract"]), address, align=8)

    return types.none(array, _index_type(array), value), generate


def _spread(_: Any, value: Any) -> Any:
    """A float in every lane."""
    return _LANES(types.float64), lambda _, builder, __, arguments: _as_vector(builder, arguments[0])


def _total(_: Any, value: Any) -> Any:
    """The sum over the lanes."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _VECTOR])
        add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f64")
        return builder.call(add, [ir.DoubleType()(0), arguments[0]], fastmath=["reassoc"])

    return types.float64(_LANES), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """Let `operation` take two lane values, or one and a float."""
    pairs = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]
    type_callable(operation)(lambda _: lambda left, right: _LANES if (left, right) in pairs else None)

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*(_as_vector(builder, value) for value in arguments), flags=["contract"])

    for pair in pairs:
        lower_builtin(operation, *pair)(generate)


load, store, add_to, spread, total = map(intrinsic, (_load, _store, _add_to, _spread, _total))
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)


def aligned(*shape: int) -> Floats:
    """Zeros of `shape` with the lanes as a further axis, placed so that no load straddles two cache lines."""
    size = int(np.prod(shape)) * LANES
    buffer = np.zeros(size + _CACHE_LINE // 8)
    skip = -buffer.ctypes.data % _CACHE_LINE // 8
    return buffer[skip : skip + size].reshape(*shape, LANES)


def into_lanes(array: Floats) -> Floats:
    """(n, ...) as (blocks, ..., LANES), padded with zeros."""
    packed = aligned(-(-len(array) // LANES), *array.shape[1:])
    for lane in range(LANES):
        members = array[lane::LANES]
        packed[: len(members), ..., lane] = members
    return packed
