"""A sound card passes the trials that `device="auto"` makes before it trusts these searches."""

import pytest

from gpuclust.ops.trials import Trial, compare


@pytest.mark.parametrize("name", ["neighbours", "DBSCAN", "HDBSCAN"])
def test_a_trial_agrees_with_the_cpu(cuda, name):
    comparison = compare(Trial(name, 4), "cuda")
    assert comparison.ok, comparison
