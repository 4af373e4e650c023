"""BLAS's axpy on rows of eight float64, which LLVM would unroll into scalars and not vectorise."""

from typing import Any

from llvmlite import ir
from numba import types

from gpuclust.kernels.cpu.hints import intrinsic

LANES = 8
_ROW = ir.VectorType(ir.DoubleType(), LANES)


def _address(context: Any, builder: Any, kind: Any, rows: Any, row: Any) -> Any:
    if isinstance(kind, types.Array):
        rows = context.make_array(kind)(context, builder, rows).data
    return builder.gep(builder.bitcast(rows, _ROW.as_pointer()), [row])


@intrinsic
def subtract_row(context: Any, A: Any, i: Any, factor: Any, B: Any, j: Any) -> Any:
    """A[i] -= factor * B[j], for contiguous arrays (n, LANES) or rows on the stack."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target = _address(context, builder, A, *arguments[:2])
        source = _address(context, builder, B, *arguments[3:])
        factors = ir.Constant(_ROW, None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, arguments[2], ir.IntType(32)(lane))
        product = builder.fmul(factors, builder.load(source, align=8), flags=["contract"])
        rest = builder.fsub(builder.load(target, align=8), product, flags=["contract"])
        builder.store(rest, target, align=8)
        return context.get_dummy_value()

    return types.void(A, types.intp, types.float64, B, types.intp), generate
