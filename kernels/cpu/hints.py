"""Requests to LLVM for which Numba has no syntax."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features

# The decorated function loses its first parameter, which its static type would keep.
intrinsic: Any = extending.intrinsic


def has_instructions(feature: str) -> bool:
    """Whether kernels are compiled for a processor with this feature, such as "avx2"."""
    asked = config.CPU_FEATURES  # type: ignore[attr-defined]
    features = get_host_cpu_features() if asked is None else asked
    return f"+{feature}" in features.split(",")


def lowered(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments of an intrinsic, with each array as its structure."""
    values = list(arguments)
    for i, kind in enumerate(signature.args):
        if isinstance(kind, types.Array):
            values[i] = context.make_array(kind)(context, builder, values[i])
    return values


@intrinsic
def wide_vectors(context: Any) -> Any:
    """Let the calling function use 512-bit vectors, which LLVM avoids on Intel by default."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # llvmlite's own `add` takes only attributes that have no value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.void(), generate


@intrinsic
def prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start loading an element of a flat array into the second cache. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = ir.IntType(8).as_pointer()
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        builder.call(function, [address, int32(0), int32(2), int32(1)])  # read, L2, data
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


@intrinsic
def trailing_zeros(context: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that has one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return word(word), generate


@intrinsic
def compare_and_swap(context: Any, array: Any, index: Any, expected: Any, new: Any) -> Any:
    """Write `new` to an element of a flat array if it still holds `expected`; tell if it did."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        outcome = builder.cmpxchg(builder.gep(data, [arguments[1]]), *arguments[2:], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(array, types.intp, array.dtype, array.dtype), generate


@extending.intrinsic(prefer_literal=True)
def _on_stack(context: Any, like: Any, count: Any) -> Any:
    """A pointer to a constant count of an array's numbers on the stack; kernels have no heap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_data_type(like.dtype)
        return cgutils.alloca_once(builder, kind, size=count.literal_value)

    return types.CPointer(like.dtype)(like, count), generate


on_stack: Any = _on_stack
