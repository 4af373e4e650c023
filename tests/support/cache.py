"""Folders for compiled code, outside the checkout and keyed on the sources that went into it."""

import ast
import hashlib
import inspect
import os
from collections.abc import Iterable
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

CHECKOUT = Path(__file__).resolve().parents[2]
KERNELS = CHECKOUT / "kernels"


def fingerprint(files: Iterable[Path], *facts: object) -> str:
    """A short hash of the files' names and contents, and of any further facts."""
    digest = hashlib.sha256(repr(facts).encode())
    for file in sorted(files, key=lambda file: file.parts[-2:]):
        digest.update(file.name.encode())
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def cache_folder(name: str) -> Path:
    """A folder under `gpuclust-tests` in the user's cache, which is always safe to delete."""
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(home, "gpuclust-tests", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache
def with_imports(module: Path) -> set[Path]:
    """A file of kernels, and every file of kernels/ that it imports, directly or not."""
    found = {module}
    for node in ast.walk(ast.parse(module.read_bytes())):
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("gpuclust.kernels"):
            stem = KERNELS.joinpath(*str(node.module).split(".")[2:])
            for candidate in (stem, *(stem / alias.name for alias in node.names)):
                if candidate.with_suffix(".py").exists():
                    found |= with_imports(candidate.with_suffix(".py"))
    return found


@cache
def numba_cache() -> Path:
    """Numba misses edits to helpers in other files, so we keep its cache true ourselves.

    The code of a module of kernels is deleted when a file that it imports changes.
    """
    folder = cache_folder("numba-" + fingerprint([], CHECKOUT))
    for module in KERNELS.glob("*/*.py"):
        name = f"{module.parent.name}-{module.stem}"
        stamp = folder / f"{name}.{fingerprint(with_imports(module))}.stamp"
        if not stamp.exists():
            compiled = folder.rglob(f"{module.parent.name}_*/{module.stem}.*")
            for file in [*folder.glob(f"{name}.*"), *compiled]:
                file.unlink(missing_ok=True)
            stamp.touch()
    return folder


def cuda_cache(package: str) -> list[Any]:
    """Patches that keep CUDA kernels compiled without a GPU apart from those for a real one."""
    import fcntl

    config = import_module(f"{package}.core.config")
    files = import_module(f"{package}.core.caching").IndexDataCacheFile
    folder = numba_cache() / "no-gpu"
    folder.mkdir(exist_ok=True)

    save = inspect.unwrap(files.save)

    @wraps(save)
    def save_alone(index: Any, key: Any, data: Any) -> None:
        """Two processes could give one file name to two signatures."""
        with open(folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            save(index, key, data)

    return [
        mock.patch.object(files, "save", save_alone),
        mock.patch.object(config, "CACHE_DIR", str(folder)),
    ]


def isolate_numba_cache() -> None:
    """Make Numba use that cache, here and in child processes. Call this before importing Numba."""
    os.environ["NUMBA_CACHE_DIR"] = str(numba_cache())
