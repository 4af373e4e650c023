"""The pickles of each release open whole. They name modules and classes, which must stay."""

import json
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import gpuclust
from gpuclust.persistence.registry import name_of
from tests.persistence.cases import answers
from tests.persistence.write_pickles import PICKLES, pickle_cases

# scikit-learn's own estimators warn when another of its versions pickled them.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
each_pickle = pytest.mark.parametrize(
    "path", sorted(PICKLES.glob("*/*.pickle")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)


def assert_stored_answers(model, path):
    found = answers(model, pickle_cases()[path.stem][1])
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-7, atol=1e-9, err_msg=name)


@each_pickle
def test_a_released_pickle_still_gives_its_answers(path):
    model = pickle.loads(path.read_bytes())
    assert_stored_answers(model, path)
    assert_stored_answers(pickle.loads(pickle.dumps(model)), path)


@each_pickle
def test_a_released_pickle_has_every_parameter_and_fits_like_a_new_model(path):
    old = pickle.loads(path.read_bytes())
    new, X = pickle_cases()[path.stem]
    assert repr(clone(old)).startswith(type(new).__name__)
    assert old.get_params().keys() == new.get_params().keys()
    released = [name for name in vars(old) if name[0] != "_"]
    assert adjusted_rand_score(old.fit_predict(X), new.fit_predict(X)) == 1
    assert [name for name in released if not hasattr(new, name)] == []


@each_pickle
def test_a_released_pickle_can_become_a_model_file(path, tmp_path):
    model = pickle.loads(path.read_bytes())
    if path.stem.endswith(("-function", "-foreign")):
        with pytest.raises((TypeError, ValueError), match="pickle"):
            gpuclust.save(model, tmp_path / "model")
    else:
        gpuclust.save(model, tmp_path / "model")
        assert_stored_answers(gpuclust.load(tmp_path / "model"), path)


def test_every_estimator_of_the_first_release_has_a_pickle():
    models = [pickle.loads(path.read_bytes()) for path in PICKLES.glob("0.1.0/*.pickle")]
    released = {path.stem.partition("-")[0] for path in PICKLES.parent.glob("v1/*.gpuclust")}
    assert {name_of(type(model)) for model in models} == released
