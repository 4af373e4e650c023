"""The whole command, from a raw file to its outputs, in a process of its own."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from bench.command import run
from bench.workloads import data_folder

_K = 8
_NUMERIC = 7
_CATEGORICAL = 8


def rows(quick: bool) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from _mixed_rows(folder, 2000 if quick else 1_000_000)
        adult = data_folder() / "uci" / "adult_full.csv.gz"
        if adult.exists() and not quick:
            flags = (adult, "--report", folder / "report.html", "-o", folder / "out.csv")
            _run(*flags)  # compiles the kernels, if they are not cached
            work = "adult_full.csv.gz, automatic k, with report"
            yield {"work": work, **_run(*flags)}


def mixed_table(n: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Overlapping segments in numbers and in words, with 2% of two columns blank."""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 2, (_K, _NUMERIC))
    modes = rng.integers(6, size=(_K, _CATEGORICAL))
    truth = rng.integers(_K, size=n)
    columns: dict[str, Any] = {}
    for c in range(_NUMERIC):
        columns[f"amount{c}"] = (10**c * (centres[truth, c] + rng.normal(size=n))).round(2)
    for c in range(_CATEGORICAL):
        codes = np.where(rng.random(n) < 0.6, modes[truth, c], rng.integers(6 + 3 * c, size=n))
        words = [f"level {i}" for i in range(6 + 3 * c)]
        columns[f"kind{c}"] = pd.Categorical.from_codes(codes, words)
    frame = pd.DataFrame(columns)
    for name in ("amount0", "kind0"):
        frame.loc[rng.random(n) < 0.02, name] = np.nan
    return frame, truth


def _mixed_rows(folder: Path, n: int) -> Iterator[dict[str, Any]]:
    source = folder / "in.csv"
    output = folder / "out.csv"
    smaller = None
    for size in (n // 10, n):
        frame, truth = mixed_table(size)
        frame.to_csv(source, index=False)
        if smaller is None:
            _run(source, "-k", _K)  # compiles the kernels, if they are not cached
        row = _run(source, "-k", _K, "-o", output)
        ari = adjusted_rand_score(truth, pd.read_csv(output, usecols=["cluster"]).cluster)
        row |= {"ARI": f"{ari:.3f}", "agrees": bool(ari > 0.9)}
        if smaller:
            row["times that of a tenth"] = f"{row['seconds'] / smaller['seconds']:.1f}"
        smaller = row
        yield {"work": f"{size:,} x {frame.shape[1]} mixed, k = {_K}, CSV in and out", **row}


def _run(*flags: Any) -> dict[str, Any]:
    row, printed = run("cluster", *flags, "--device", "cpu", "--json")
    return row | {"k": json.loads(printed)["n_clusters"]}
