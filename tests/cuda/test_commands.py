"""The command line on a GPU."""

import json
from unittest import mock

import pandas as pd
import pytest
from typer.testing import CliRunner

from gpuclust.cli import app
from tests.support.requirements import has_gpu


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_check_passes(cuda):
    result = run("info", "--check")
    assert "compute capability" in result.output
    assert result.output.count("\nok ") > 50
    assert result.exit_code == 0, result.output


def test_the_check_fails_on_a_wrong_kernel(cuda):
    with (
        mock.patch("gpuclust.diagnostics.ALGORITHMS", ["ward linkage", "average linkage"]),
        mock.patch(
            "gpuclust.ops.cuda.agglomeration.CudaAgglomeration.merge_centroids", return_value=None
        ),
    ):
        result = run("info", "--check")
    wrong = [line for line in result.output.splitlines() if line.startswith("MISMATCH")]
    assert len(wrong) == 4  # narrow and wide, in two precisions
    assert all("ward linkage" in line for line in wrong)
    assert result.exit_code == 1


@pytest.mark.parametrize("method", ["agglomerative", "kmeans", "gmm"])
def test_satellite_pixels_get_the_cpu_s_clusters(cuda, data_dir, tmp_path, method):
    table = pd.read_csv(data_dir / "uci" / "satellite.csv.gz")
    table.iloc[:: 1 if has_gpu() else 3].to_csv(tmp_path / "satellite.csv", index=False)
    clusters = {}
    for device in ("cpu", "cuda"):
        output = tmp_path / f"{device}.csv"
        options = ["--method", method, "-k", 6, "--device", device, "-o", output, "--json"]
        result = run("cluster", tmp_path / "satellite.csv", *options)
        assert json.loads(result.stdout)["device"].startswith(device)
        clusters[device] = pd.read_csv(output)["cluster"].tolist()
    assert clusters["cuda"] == clusters["cpu"]
    assert len(set(clusters["cuda"])) == 6
