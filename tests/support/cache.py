"""Folders for compiled code, outside the checkout and keyed on the sources that went into it."""

import hashlib
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
KERNELS = CHECKOUT / "kernels"


def fingerprint(files: Iterable[Path], *facts: object) -> str:
    """A short hash of the files' names and contents, and of any further facts."""
    digest = hashlib.sha256(repr(facts).encode())
    for file in sorted(files):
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
def numba_cache() -> Path:
    """Numba misses edits to helpers in other files, so each state of kernels/ has its own cache."""
    return cache_folder("numba-" + fingerprint(KERNELS.rglob("*.py")))


def isolate_numba_cache() -> None:
    """Make Numba use that cache, here and in child processes. Call this before importing Numba."""
    os.environ["NUMBA_CACHE_DIR"] = str(numba_cache())
