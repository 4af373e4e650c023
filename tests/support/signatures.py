"""Find every CUDA kernel, and list what each can be compiled for."""

import pkgutil
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from gpuclust.kernels.cuda.launch import Kernel

REALS = ("float32", "float64")


def max_block_size(kernel_name: str) -> int:
    """The emulated GPU refuses larger blocks, and the compile check fits registers to this size."""
    return 512 if kernel_name.startswith(("merge_closest", "block_nearest")) else 256


@dataclass(frozen=True)
class Signature:
    """One variant of a kernel for one float type. It holds names, so it can cross processes."""

    module: str
    name: str
    variant: int | None
    real: str

    @classmethod
    def of(cls, kernel: "Kernel", variant: int | None, real: Any) -> "Signature":
        number = None if variant is None else int(variant)
        return cls(kernel.source.__module__, kernel.source.__name__, number, np.dtype(real).name)

    @property
    def kernel(self) -> "Kernel":
        return getattr(import_module(self.module), self.name)

    def numba_types(self) -> tuple[Any, ...]:
        """The argument types that Numba infers at a launch."""
        from numba.cuda import types

        argument_types = []
        for parameter in self.kernel.parameters:
            scalar = getattr(types, parameter.resolve(np.dtype(self.real)).name)
            is_array = parameter.ndim > 0
            argument_types.append(types.Array(scalar, parameter.ndim, "C") if is_array else scalar)
        return tuple(argument_types)

    def __str__(self) -> str:
        variant = "" if self.variant is None else f"-{self.variant}"
        return f"{self.name}{variant}-{self.real}"


def find_kernels(package: str = "gpuclust.kernels.cuda") -> list["Kernel"]:
    """Every `Kernel` at the top level of a module of the package, once each."""
    from gpuclust.kernels.cuda.launch import Kernel

    kernels = []
    for module in pkgutil.walk_packages(import_module(package).__path__, package + "."):
        for value in vars(import_module(module.name)).values():
            if isinstance(value, Kernel) and value not in kernels:
                kernels.append(value)
    return kernels


def find_signatures() -> list[Signature]:
    """Everything that the launcher accepts."""
    return [
        Signature.of(kernel, variant, real)
        for kernel in find_kernels()
        for variant in kernel.variants
        for real in REALS
    ]
