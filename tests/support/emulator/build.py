"""The emulator's shared libraries: built on first use, and kept until their sources change."""

import atexit
import json
import os
import subprocess
import sys
from dataclasses import asdict
from functools import cache
from importlib import metadata
from pathlib import Path

from tests.support.cache import CHECKOUT, cache_folder, fingerprint, with_imports
from tests.support.signatures import Signature

HERE = Path(__file__).parent


class BuildError(RuntimeError):
    """A kernel does not compile, or uses something that the emulator lacks."""


def link(library: Path, *inputs: Path) -> None:
    """Build a shared library. It appears whole or not at all, so processes may race to build it."""
    draft = library.with_suffix(f".{os.getpid()}.draft")
    options = ["-O2", "-shared", "-fPIC", "-Wl,--no-undefined,-Bsymbolic-functions"]
    command = ["gcc", *options, *inputs, "-lm", "-o", draft]
    gcc = subprocess.run(command, capture_output=True, text=True)
    if gcc.returncode:
        raise BuildError(gcc.stderr)
    draft.replace(library)


@cache
def runtime_library() -> Path:
    library = _folder() / "runtime.so"
    if not library.exists():
        link(library, *HERE.glob("*.c"))
    return library


def kernel_library(signature: Signature) -> Path:
    sources = with_imports(Path(sys.modules[signature.module].__file__).resolve())
    library = _folder() / f"{signature}-{fingerprint(sources, signature)}.so"
    if not library.exists():
        _request_compilation(signature, library)
    return library


@cache
def _folder() -> Path:
    sources = [file for file in HERE.iterdir() if file.suffix in (".c", ".h", ".py")]
    versions = [metadata.version(name) for name in ("llvmlite", "numba", "numba-cuda", "numpy")]
    return cache_folder("emulator-" + fingerprint(sources, versions, sys.version))


def _request_compilation(signature: Signature, library: Path) -> None:
    compiler = _compiler()
    request = {"signature": asdict(signature), "library": str(library)}
    print(json.dumps(request), file=compiler.stdin, flush=True)
    reply = compiler.stdout.readline()
    if not reply:
        _compiler.cache_clear()
        raise BuildError(f"the compiler process died on {signature}")
    if problem := json.loads(reply):
        raise BuildError(f"{signature} does not compile for the emulator:\n{problem}")


@cache
def _compiler() -> subprocess.Popen:
    command = [sys.executable, "-m", "tests.support.emulator.compiler"]
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, cwd=CHECKOUT, stdin=pipe, stdout=pipe, text=True)
    atexit.register(process.communicate)
    return process
