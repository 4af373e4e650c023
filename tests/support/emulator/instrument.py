"""Make numba-cuda emit calls to the checks of memory.c while it lowers a kernel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from llvmlite import ir
from numba.cuda import cgutils, types
from numba.cuda.lowering import Lower
from numba.cuda.np import arrayobj
from numba.cuda.target import CUDATargetContext

from tests.support.cache import CHECKOUT

POINTER = ir.IntType(8).as_pointer()

_lower_statement = Lower.lower_inst


@contextmanager
def instrumented() -> Iterator[None]:
    """Functions compiled in here stay instrumented for the life of the process."""
    with (
        mock.patch.object(CUDATargetContext, "enable_boundscheck", True),
        mock.patch.object(cgutils, "do_boundscheck", _check_index),
        mock.patch.object(arrayobj, "fix_integer_index", _index_without_wraparound),
        mock.patch.object(arrayobj, "load_item", _reported(arrayobj.load_item, "emu_read")),
        mock.patch.object(arrayobj, "store_item", _reported(arrayobj.store_item, "emu_write")),
        mock.patch.object(Lower, "lower_inst", _lower_with_location),
    ):
        yield


def _call(builder: ir.IRBuilder, name: str, *arguments: ir.Value) -> None:
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _check_index(context, builder, index, size, axis=None):
    # Compared as unsigned, a negative index is too large as well.
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, size)):
        _call(builder, "emu_bad_index", index, size)
        builder.unreachable()


def _index_without_wraparound(context, builder, index_type, index, size):
    return context.cast(builder, index, index_type, types.intp)


def _reported(access: Callable, check: str) -> Callable:
    """Wrap `load_item` or `store_item`, whose last argument is the element's address."""

    def report_and_access(context, builder, *arguments):
        _call(builder, check, builder.bitcast(arguments[-1], POINTER))
        return access(context, builder, *arguments)

    return report_and_access


def _lower_with_location(lowering, statement):
    """Keep `emu_location` at the line of our source that is running."""
    file = Path(statement.loc.filename)
    if _may_fault(statement) and _is_ours(file):
        builder = lowering.builder
        text = _string(builder.module, f"{file.name}:{statement.loc.line}")
        builder.store(text.bitcast(POINTER), _location_variable(builder.module))
    return _lower_statement(lowering, statement)


def _may_fault(statement) -> bool:
    if type(statement).__name__ in ("SetItem", "StaticSetItem"):
        return True
    operation = getattr(getattr(statement, "value", None), "op", None)
    return operation in ("call", "getitem", "static_getitem")


def _is_ours(file: Path) -> bool:
    return file.is_relative_to(CHECKOUT) and "site-packages" not in file.parts


def _string(module: ir.Module, text: str) -> ir.GlobalVariable:
    if text not in module.globals:
        cgutils.global_constant(module, text, cgutils.make_bytearray(text.encode() + b"\0"))
    return module.globals[text]


def _location_variable(module: ir.Module) -> ir.GlobalVariable:
    if "emu_location" not in module.globals:
        ir.GlobalVariable(module, POINTER, "emu_location")
    return module.globals["emu_location"]
