"""A few fits that CI repeats with other versions of CuPy and of the compiler."""

import pytest

from gpuclust import KMeans
from gpuclust.ops.trials import WIDE, Trial, compare
from tests.hard_inputs import blobs

TRIALS = [
    Trial("ward linkage", 4),
    Trial("ward linkage", 4, WIDE),
    Trial("k-means", 4),
    Trial("k-means", 4, WIDE),
    Trial("full Gaussian mixture", 4),
    Trial("distances", 8),
]


@pytest.mark.parametrize("trial", TRIALS, ids=str)
def test_the_gpu_agrees_with_the_cpu(cuda, trial):
    assert compare(trial, "cuda").ok


def test_a_fit_waits_for_its_downloads_and_not_for_its_launches(driver):
    model = KMeans(3, random_state=0, device="cuda")
    with driver.traced(cub=False) as trace:
        model.fit(blobs(300, 5).astype("float32"))
    assert 0 < trace.waits < sum(launch.ours for launch in trace.launches)
