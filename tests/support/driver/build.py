"""The stand-in's shared libraries: built on first use, and kept until their sources change."""

import os
import re
import subprocess
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tests.support.cache import cache_folder, fingerprint
from tests.support.driver.ptx import translate_module

HERE = Path(__file__).parent
# Multiply-adds are fused where the PTX says so, and nowhere else.
_OPTIONS = "-mfma -mf16c -msse4.1 -ffp-contract=off -fno-math-errno -fwrapv -fno-strict-aliasing"


def cupy_module(name):
    """The file of one of CuPy's compiled wrappers, such as "api/runtime"."""
    (package,) = find_spec("cupy_backends").submodule_search_locations
    return next(Path(package, "cuda").glob(f"{name}.*.so"))


def list_symbols(library, *options):
    listing = subprocess.run(["nm", *options, library], capture_output=True, text=True, check=True)
    return listing.stdout


@cache
def driver_library():
    sources = sorted(HERE.glob("*.c"))
    options = ["-O2", "-Wl,-soname,libcuda.so.1,-Bsymbolic-functions"]
    return _built("libcuda", [*sources, *HERE.glob("*.h")], "", *options, *sources)


def math_library(name):
    """cuBLAS or cuSPARSE, under the name that CuPy links. What we do not define fails."""
    listing = list_symbols(cupy_module(f"libs/{name}"), "-D", "--undefined-only")
    needed = dict(re.findall(rf"U ({name}\w+)@(\S+)", listing))
    failing = [f"__attribute__((weak)) int {each}(void) {{ return 1; }}" for each in needed]
    (soname,) = set(needed.values())
    sources = [HERE / "libraries" / f"{name}.c", driver_library()]
    options = ["-O2", f"-Wl,-soname,{soname},--default-symver"]
    dependencies = [*sources, HERE / "libraries" / "values.h"]
    return _built(soname, dependencies, "\n".join(failing), *options, *sources)


def empty_library(soname):
    return _built(soname, [], "", f"-Wl,-soname,{soname}")


def kernel_library(ptx):
    key = fingerprint([HERE / "kernel.h", HERE / "ptx.py", HERE / "instructions.py"], ptx)
    library = cache_folder("driver") / f"kernel-{key}.so"
    if not library.exists():
        _compile(library, translate_module(ptx), "-O1", "-w", driver_library())
    return library


def _built(name, dependencies, text, *arguments):
    library = cache_folder("driver") / f"{name}-{fingerprint(dependencies, text, _OPTIONS)}.so"
    if not library.exists():
        _compile(library, text, *arguments)
    return library


def _compile(library, text, *arguments):
    """The library appears whole or not at all, so processes may race to build it."""
    draft = library.with_suffix(f".{os.getpid()}-{threading.get_ident()}.draft")
    command = ["gcc", *_OPTIONS.split(), "-shared", "-fPIC", "-pipe", f"-I{HERE}", "-o", draft]
    command += ["-x", "c", "-", "-x", "none", *arguments, "-lm"]
    gcc = subprocess.run(command, input=text, capture_output=True, text=True)
    if gcc.returncode:
        raise RuntimeError(f"gcc cannot build {library.name}:\n{gcc.stderr[:3000]}")
    draft.replace(library)
