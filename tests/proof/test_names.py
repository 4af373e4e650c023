"""The product names only what CuPy has, and reaches CUDA only by the seams that are checked."""

import ast

import pytest

from tests.support.cache import CHECKOUT, KERNELS
from tests.support.names import unresolved_names

LAUNCHER = KERNELS / "cuda" / "launch.py"
# gpuclust/kernels is a link to kernels/.
PRODUCT = sorted(
    {file.resolve() for name in ("gpuclust", "kernels") for file in (CHECKOUT / name).rglob("*.py")}
)


def findings(check, files):
    found = {str(file.relative_to(CHECKOUT)): check(file.read_text("utf-8")) for file in files}
    return {file: problems for file, problems in found.items() if problems}


@pytest.mark.toolchain
def test_every_cupy_name_resolves():
    assert CHECKOUT / "gpuclust" / "ops" / "gpu.py" in PRODUCT
    assert findings(unresolved_names, [*PRODUCT, *(CHECKOUT / "bench").rglob("*.py")]) == {}


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("sound", "faulty"),
    [
        ("cupy.linalg.solve(a, b)", "cupy.linalg.solve_triangular(a, b)"),
        ("cupy.cuda.runtime.memGetInfo()", "cupy.cuda.runtime.memoryInfo()"),
        ("xp.zeros(3, device=d)", "cupy.zeros(3, device=d)"),
        ("xp.zeros(3, order='C')", "xp.zeros(3, like=a)"),
        ("xp.sqrt(a, out=b)", "xp.sqrt(a, where=b)"),
        ("xp.zeros(3, dtype=t)", "xp.zeros(3, t)"),
        ("ops.xp.max(a, axis=0)", "ops.xp.max(a, initial=0)"),
        ("self.xp.concat(a)", "self.xp.catenate(a)"),
        ("self.ops.xp.float32", "self.ops.xp.float128"),
        ("import cupy", "import cupy as cp"),
        ("from numpy import zeros", "from cupy import zeros"),
    ],
)
def test_a_planted_name_or_keyword_is_found(sound, faulty):
    assert unresolved_names(sound) == []
    assert len(unresolved_names(faulty)) == 1


def uses_of_numba_cuda(source):
    """Imports of `numba.cuda`, and uses of `cuda.jit`."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute):
            names.append(ast.unparse(node))
    return [name for name in names if name.startswith("numba.cuda") or name.endswith("cuda.jit")]


def test_only_the_launcher_compiles_cuda_code():
    """A kernel made any other way would escape the checks."""
    assert list(findings(uses_of_numba_cuda, PRODUCT)) == [str(LAUNCHER.relative_to(CHECKOUT))]


@pytest.mark.parametrize(
    "source",
    [
        "from numba import njit, cuda",
        "import numba.cuda",
        "from numba.cuda import jit",
        "numba.cuda.syncthreads()",
        "@cuda.jit\ndef hidden(x): pass",
    ],
)
def test_a_planted_use_of_numba_cuda_is_found(source):
    assert uses_of_numba_cuda(source)
