"""Packs of float64 as LLVM vectors, for loops whose totals must stay in registers.

Wherever a function takes a pack, a number stands for a pack of that number.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from gpuclust.kernels.cpu.hints import has_instructions, intrinsic
from gpuclust.kernels.cpu.jit import inlined

# Two vector registers. Eight independent multiply-adds, in four packs, keep a core busy.
LANES = 16 if has_instructions("avx512f") else 8

Pack = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_CONTRACT = ("contract",)


class _PackType(types.Type):
    def __init__(self) -> None:
        super().__init__("pack")


@extending.register_model(_PackType)
class _PackModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _DOUBLES)


_PACK = _PackType()


def _shuffled(builder: Any, pack: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(pack, pack, mask)


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """The signature and code of an intrinsic that `emit(builder, *packs)` writes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def as_pack(value: Any) -> Any:
            if value.type == _DOUBLES:
                return value
            first = builder.insert_element(_DOUBLES(ir.Undefined), value, ir.IntType(32)(0))
            return _shuffled(builder, first, [0] * LANES)

        return emit(builder, *map(as_pack, arguments))

    return _PACK(*(kind if kind == _PACK else types.float64 for kind in kinds)), generate


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the element `arguments[0][arguments[1]]`. Indices are never negative."""
    kind = signature.args[0]
    index = cgutils.unpack_tuple(builder, arguments[1])
    array = context.make_array(kind)(context, builder, arguments[0])
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _index_of(array: Any) -> Any:
    return types.UniTuple(types.intp, array.ndim)


@intrinsic
def load(context: Any, array: Any, index: Any) -> Any:
    """The pack that starts at a tuple of indices."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        address = builder.bitcast(_address(context, builder, *call), _DOUBLES.as_pointer())
        return builder.load(address, align=8)

    return _PACK(array, _index_of(array)), generate


@intrinsic
def store(context: Any, array: Any, index: Any, pack: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, _DOUBLES.as_pointer()), align=8)
        return context.get_dummy_value()

    return types.void(array, _index_of(array), _PACK), generate


@intrinsic
def at(context: Any, array: Any, index: Any) -> Any:
    """`array[index]`, without Numba's code for negative indices."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_address(context, builder, *call))

    return array.dtype(array, _index_of(array)), generate


@intrinsic
def repeat(context: Any, x: Any) -> Any:
    return _lanewise(lambda builder, x: x, x)


@intrinsic
def add(context: Any, x: Any, y: Any) -> Any:
    return _lanewise(lambda builder, x, y: builder.fadd(x, y), x, y)


@intrinsic
def subtract(context: Any, x: Any, y: Any) -> Any:
    return _lanewise(lambda builder, x, y: builder.fsub(x, y), x, y)


@intrinsic
def multiply(context: Any, x: Any, y: Any) -> Any:
    return _lanewise(lambda builder, x, y: builder.fmul(x, y), x, y)


@intrinsic
def divide(context: Any, x: Any, y: Any) -> Any:
    return _lanewise(lambda builder, x, y: builder.fdiv(x, y), x, y)


@intrinsic
def fma(context: Any, x: Any, y: Any, z: Any) -> Any:
    """x y + z."""

    def emit(builder: Any, x: Any, y: Any, z: Any) -> Any:
        return builder.fadd(builder.fmul(x, y, flags=_CONTRACT), z, flags=_CONTRACT)

    return _lanewise(emit, x, y, z)


@intrinsic
def if_above(context: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """`then` where x > y, and `otherwise` elsewhere, as where either is NaN."""

    def emit(builder: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", x, y), then, otherwise)

    return _lanewise(emit, x, y, then, otherwise)


@inlined
def maximum(x: Pack, y: Pack) -> Pack:
    """`y` where either is NaN."""
    return if_above(x, y, x, y)


@intrinsic
def rounded_product(context: Any, x: Any, y: Any) -> Any:
    """x y, which is never fused with a sum. Numba adds its flags only where there are none."""
    return _lanewise(lambda builder, x, y: builder.fmul(x, y, flags=("nsz",)), x, y)


@intrinsic
def power(context: Any, x: Any, y: Any) -> Any:
    def emit(builder: Any, x: Any, y: Any) -> Any:
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES, _DOUBLES])
        name = f"llvm.pow.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [x, y])

    return _lanewise(emit, x, y)


def _lanes_where(relation: str, *kinds: Any) -> Any:
    def emit(builder: Any, x: Any, y: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(relation, x, y), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    signature, generate = _lanewise(emit, *kinds)
    return types.int64(*signature.args), generate


@intrinsic
def lanes_below(context: Any, x: Any, y: Any) -> Any:
    """A bit for each lane where x < y."""
    return _lanes_where("<", x, y)


@intrinsic
def lanes_at_most(context: Any, x: Any, y: Any) -> Any:
    """A bit for each lane where x <= y."""
    return _lanes_where("<=", x, y)


def _by_halves(combine: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while half := value.type.count // 2:
            low, high = (_shuffled(builder, value, [*range(s, s + half)]) for s in (0, half))
            value = combine(builder, low, high)
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float64(_PACK), generate


@intrinsic
def total(context: Any, pack: Any) -> Any:
    """The sum of the lanes, by halves."""
    return _by_halves(lambda builder, x, y: builder.fadd(x, y))


@intrinsic
def largest(context: Any, pack: Any) -> Any:
    """The largest lane. None may be NaN."""
    return _by_halves(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))


@intrinsic
def _raise_exponent(context: Any, x: Any, by: Any) -> Any:
    """x times 2 to the integer in the last bits of `by`."""

    def emit(builder: Any, x: Any, by: Any) -> Any:
        bits = builder.shl(builder.bitcast(by, _INTEGERS), _INTEGERS([52] * LANES))
        return builder.bitcast(builder.add(builder.bitcast(x, _INTEGERS), bits), _DOUBLES)

    return _lanewise(emit, x, by)


_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the last bits
_LN2 = math.log(2)
_LN2_REST = 2.3190468138462996e-17
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


@inlined
def exp(x: Pack) -> Pack:
    """Right to about 1e-15 between -700 and 700, and meaningless beyond."""
    rounded = fma(x, 1 / _LN2, _ROUNDER)
    twos = subtract(rounded, _ROUNDER)
    rest = fma(twos, -_LN2_REST, fma(twos, -_LN2, x))
    series = repeat(_TAYLOR[0])
    for term in _TAYLOR[1:]:
        series = fma(series, rest, term)
    return _raise_exponent(series, rounded)
