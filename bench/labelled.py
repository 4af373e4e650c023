"""Data for the benchmarks that judge clusters against the truth."""

import numpy as np


def labelled_blobs(kind: str, n: int, d: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows with unit noise, and their blobs: "separate", or "touching" so that neighbours join."""
    rng = np.random.default_rng(0)
    truth = rng.integers(k, size=n)
    centres = rng.normal(0, 4 if kind == "separate" else 1.2, (k, d))
    if d == 2:  # where random centres would coincide
        centres = np.column_stack(np.divmod(np.arange(k), 3)) * (12 if kind == "separate" else 6)
    return centres[truth] + rng.normal(size=(n, d)), truth
