"""Cube sampling beside R's `sampling::samplecube`, and its growth with the number of rows."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.measure import beside, measured
from gpuclust.sampling import cube_sample, inclusion_probabilities

_COLUMNS = 10
_FRACTION = 0.01

# R balances the same variables, the two sizes included, and lands by dropping them too.
_PEER = """
if (!requireNamespace("sampling", quietly = TRUE)) quit(status = 3)
given <- commandArgs(trailingOnly = TRUE)
n <- as.integer(given[2])
table <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), nrow = n, byrow = TRUE)
set.seed(0)
time <- system.time(s <- sampling::samplecube(table, table[, 1], comment = FALSE, method = 2))
cat(time[["elapsed"]], which(s > 0.5) - 1L)
"""


def rows(quick: bool) -> Iterator[dict[str, Any]]:
    n = 2000 if quick else 100_000
    cube_sample(*_problem(1000))  # loads or compiles the kernel
    base = _alone(n, 1 if quick else 5)
    yield _beside_peer(base, n)
    for factor in (10, 100):
        row = _alone(factor * n, 1)
        yield row | {"time per row": row["seconds"] / base["seconds"] / factor}


def _problem(n: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    sizes = rng.uniform(0.5, 1.5, n)
    return rng.normal(size=(n, _COLUMNS)), inclusion_probabilities(sizes, round(_FRACTION * n))


def _imbalance(X: np.ndarray, probabilities: np.ndarray, chosen: np.ndarray) -> float:
    """The error of the totals, over the error to be expected of independent draws."""
    errors = (X[chosen] / probabilities[chosen, None]).sum(axis=0) - X.sum(axis=0)
    return float(np.sqrt(np.mean(errors**2) / np.sum(1 / probabilities - 1)))


def _alone(n: int, repeats: int) -> dict[str, Any]:
    X, probabilities = _problem(n)
    row, chosen = measured(lambda: cube_sample(X, probabilities, random_state=0), repeats)
    imbalance = _imbalance(X, probabilities, chosen)
    return row | {
        "work": f"cube, {n:,} x {_COLUMNS}",
        "imbalance": imbalance,
        "agrees": len(chosen) == round(_FRACTION * n) and imbalance < 1,
    }


def _beside_peer(row: dict[str, Any], n: int) -> dict[str, Any]:
    missing = row | {"peer": "missing: needs Rscript and the R package sampling"}
    if shutil.which("Rscript") is None:
        return missing
    X, probabilities = _problem(n)
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "peer.R")
        data = Path(folder, "table.bin")
        script.write_text(_PEER)
        np.column_stack([probabilities, np.ones(n), X]).tofile(data)
        done = subprocess.run(["Rscript", script, data, str(n)], stdout=subprocess.PIPE, text=True)
    if done.returncode == 3:
        return missing
    done.check_returncode()
    seconds, *chosen = map(float, done.stdout.split())
    return beside(row, "R samplecube", seconds) | {
        "peer imbalance": _imbalance(X, probabilities, np.array(chosen, int)),
    }
