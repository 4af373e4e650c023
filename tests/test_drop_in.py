"""The command that runs other libraries' tests: what it swaps, counts and excuses."""

import re
from pathlib import Path

import pytest
import sklearn.cluster

import gpuclust
from bench.drop_in.causes import KNOWN, UNEXPLAINED, cause_of
from bench.drop_in.suites import Shared, Suite, leading_to
from bench.drop_in.swap import Outcome, Swap

THEIR_TESTS = """
import pytest
from sklearn import cluster
from sklearn.cluster import KMeans

MODELS = [KMeans]

@pytest.mark.parametrize("kind", MODELS)
def test_ours(kind):
    assert kind(1).fit([[0.0]]).device_ == "cpu"

def test_refused():
    KMeans(colour="red")

def test_only_named():
    assert KMeans

def test_their_own_use():
    assert cluster.KMeans is not KMeans

def test_unrelated():
    assert False
"""


def test_only_tests_that_call_ours_count(tmp_path):
    path = tmp_path / "test_theirs.py"
    path.write_text(THEIR_TESTS)
    shared = Shared("KMeans", sklearn.cluster.KMeans, gpuclust.KMeans)
    mentions = leading_to({"KMeans"}, THEIR_TESTS)
    assert {"test_ours", "test_only_named", "test_unrelated"} - mentions == {"test_unrelated"}
    swap = Swap([Suite(path, "sklearn", [shared], mentions)])
    fit = gpuclust.KMeans.fit
    with swap.installed():
        pytest.main([str(path), "-q", "--import-mode=importlib", "-p", "no:cacheprovider"], [swap])
    assert gpuclust.KMeans.fit is fit
    passed, refused = swap.outcomes
    assert passed == Outcome("sklearn.theirs", "test_ours[KMeans]", None)
    assert "unexpected keyword argument 'colour'" in refused.failure


def test_a_known_test_that_fails_in_another_way_is_not_excused():
    excused = Outcome("", "test_regularisation[full]", "DID NOT RAISE")
    assert cause_of(excused) == "collapsed components"
    assert cause_of(Outcome("", "test_regularisation[full]", "TypeError")) == UNEXPLAINED


def test_the_manual_gives_every_difference_that_excuses_a_test():
    page = (Path(__file__).parents[1] / "docs/migrating.md").read_text("utf-8")
    rows = re.findall(r"^\| `?([^|`]+)`? \|", page, re.MULTILINE)
    assert KNOWN.keys() - set(rows) == {"private name", "wording"}
