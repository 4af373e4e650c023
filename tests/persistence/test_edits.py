"""Files whose fields were edited, and whose checksums are sound."""

import subprocess
import sys
from collections import Counter

import pytest

from gpuclust import load, save
from gpuclust.persistence import checks, registry
from tests.persistence.cases import cases
from tests.persistence.edits import edited_files, write_archive
from tests.persistence.write_fixtures import stored_file
from tests.support.cache import CHECKOUT


def test_every_estimator_has_a_check():
    assert registry.ESTIMATORS.keys() <= checks._CHECKS.keys()


def test_a_seeded_share_of_all_edits_is_refused_or_followed():
    """In a child process, since a read out of bounds can end it."""
    command = [sys.executable, "-m", "tests.persistence.edits", "0.03"]
    run = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=900)
    lines = run.stdout.splitlines()
    assert run.returncode == 0, (lines[-1:], run.stderr[-2000:])
    assert [line for line in lines if "-> FAULT" in line] == []
    assert {line.split()[0] for line in lines} == cases().keys()
    outcomes = Counter(line.rpartition("-> ")[2] for line in lines)
    assert min(outcomes["refused by load"], outcomes["followed"]) > 50


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("KMeans", "cluster_centers_: axis 1 shorter", r"cluster_centers_ must have .*\(k, 2\)"),
        ("KModes", "_prototypes.modes: all 1000000000", "a mode does not agree"),
        ("KMedoids-precomputed", "medoid_indices_: all 1000000000", "from 0 to 23"),
        ("GaussianMixture", "means_: axis 0 shorter", r"means_ must have the shape \(3, 2\)"),
        ("DivisiveClustering-planes", "_decisions.children: all 0", "a split's child"),
    ],
)
def test_load_names_the_field_that_disagrees(name, edit, message, tmp_path):
    members = next(members for found, members in edited_files(name) if found == edit)
    write_archive(tmp_path / "model", members)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "model")


@pytest.mark.parametrize("key", ["unit", "decimal"])
def test_the_part_of_a_summary_that_predict_reads_is_checked(key, tmp_path):
    model = load(stored_file("TableClustering"))
    model.summary_["columns"]["x"][key] = 7
    save(model, tmp_path / "model")
    with pytest.raises(ValueError, match=f"a column's {key}"):
        load(tmp_path / "model")
