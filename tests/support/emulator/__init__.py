"""Run a CUDA kernel's compiled LLVM IR on the CPU, checking every index, access and barrier.

run.py         launches a kernel on NumPy arrays
build.py       keeps the compiled libraries, and asks the compiler process for missing ones
compiler.py    that process: Python source -> checked NVVM IR -> host library
instrument.py  makes numba-cuda emit the checks
retarget.py    turns NVVM IR into host object code
threads.c      one fiber per CUDA thread, barriers and shuffles
memory.c       bounds, races and uninitialised shared memory
"""

from tests.support.emulator.run import KernelFault, run_kernel

__all__ = ["KernelFault", "run_kernel"]
