"""--method hdbscan and dbscan, from a file to a model that predicts."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.density.test_layers import TRUTH, X


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--method hdbscan --report page.html", "clusters of 34 rows or more, min samples 11"),
        ("--eps 1 --min-samples 4", "dbscan, euclidean distance, eps 1, min samples 4"),
    ],
)
def test_noise_is_kept_apart(gpuclust, flags, settings):
    pd.DataFrame(X, columns=["x", "y"]).to_csv("in.csv", index=False)
    fit = "cluster", "in.csv", "--scale", "none", "-o", "fit.csv", "--save", "model"
    shown = " ".join(gpuclust(*fit, *flags.split()).stdout.split())
    assert "1,200 rows in 3 clusters, and 12 rows of noise" in shown
    assert settings in shown
    gpuclust("predict", "model", "in.csv", "-o", "again.csv")
    for name in "fit.csv", "again.csv":
        assert_array_equal(pd.read_csv(name).cluster, TRUTH)
    if "--report" in flags:
        assert "The dense regions" in Path("page.html").read_text("utf-8")
