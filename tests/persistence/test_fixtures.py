"""Files that users already have keep opening, and the stored fields do not drift."""

import dataclasses
import json
import pickle
import zipfile

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import gpuclust
from gpuclust.persistence import registry
from gpuclust.persistence.files import load, save
from gpuclust.released import ADDED, Stored
from gpuclust.table import features
from tests.persistence.cases import answers, cases
from tests.persistence.write_fixtures import FIXTURES, stored_file

ADVICE = (
    "The stored fields have changed. Give each added field a line in ADDED, in "
    "gpuclust/released.py. If its class has never been released, write the file again instead: "
    "python -m tests.persistence.write_fixtures NAME"
)
PICKLES = FIXTURES / "pickles" / "0.1.0"


def stored_fields(path):
    """(class, field, the class that it holds if any) for all objects in a file."""
    named, found = registry.ESTIMATORS | registry.RECORDS, set()

    def visit(node):
        if node.get("type") in named:
            found.add((node["type"], None, None))  # it may have no fields
            for field, value in node["fields"].items():
                held = value["type"] if isinstance(value, dict) else None
                found.add((node["type"], field, held if held in named else None))
        return node

    with zipfile.ZipFile(path) as archive:
        json.loads(archive.read("model.json"), object_hook=visit)
    return found


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("v*/*.gpuclust")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_stored_model_still_gives_its_answers(path):
    found = answers(load(path), cases()[path.stem][1])
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-7, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("name", cases())
def test_a_new_fit_comes_back_whole_and_has_the_stored_fields(name, tmp_path):
    model, X = cases()[name]
    save(model.fit(X), first := tmp_path / "first")
    loaded = load(first)
    assert (type(loaded), vars(loaded).keys()) == (type(model), vars(model).keys())
    assert answers(loaded, X) == answers(model, X)
    save(loaded, second := tmp_path / "second")
    assert first.read_bytes() == second.read_bytes()
    assert json.loads(zipfile.Path(first, "model.json").read_bytes())["version"] == 2
    assert drift(name, first, tmp_path) == set(), ADVICE


def drift(name, new_file, tmp_path):
    """Where the stored file, once migrated, differs from a new fit's. An added field may hold a
    record in one and None in the other."""
    save(load(stored_file(name)), migrated := tmp_path / "migrated")
    old = stored_fields(migrated)
    new = stored_fields(new_file)
    classes = {owner for owner, _, _ in old}
    changed = {field[:2] for field in old} ^ {field[:2] for field in new if field[0] in classes}
    return changed | {field[:2] for field in old - new if field[2]}


def test_a_field_without_an_entry_is_noticed(tmp_path, monkeypatch):
    model = load(stored_file("KMeans"))
    model.n_moves_ = 3
    save(model, path := tmp_path / "model")
    assert drift("KMeans", path, tmp_path) == {("KMeans", "n_moves_")}
    monkeypatch.setitem(ADDED, "KMeans.n_moves_", 0)
    assert drift("KMeans", path, tmp_path) == set()


def test_every_estimator_and_record_has_a_fixture():
    exported = {name: getattr(gpuclust, name) for name in gpuclust.__all__}
    for name, item in exported.items():
        if isinstance(item, type) and issubclass(item, BaseEstimator):
            assert registry.name_of(item), f"add {name} to the registry and to cases.py"
    for name in registry.ESTIMATORS:
        assert type(load(stored_file(name))) is registry.class_of(name)
    files = FIXTURES.rglob("*.gpuclust")
    stored = {field[0] for path in files for field in stored_fields(path)}
    assert stored == {*registry.ESTIMATORS, *registry.RECORDS}


def old_models(name):
    return load(stored_file(name)), pickle.loads((PICKLES / f"{name}.pickle").read_bytes())


def test_old_files_and_pickles_gain_the_added_fields_of_an_estimator(monkeypatch):
    monkeypatch.setitem(ADDED, "KPrototypes.moves", [])
    monkeypatch.setitem(ADDED, "KPrototypes.n_clusters", 99)
    monkeypatch.setitem(ADDED, "KPrototypes.double_", lambda fields: 2 * fields["inertia_"])
    monkeypatch.setitem(ADDED, "Clusterer._inherited", True)
    monkeypatch.setitem(ADDED, "KMeans.foreign", 1)
    for model in old_models("SampledClustering"):
        fitted = model.estimator_
        assert (fitted.moves, fitted.n_clusters, fitted.double_) == ([], 3, 2 * fitted.inertia_)
        assert fitted._inherited
        assert not hasattr(fitted, "foreign")
        assert model.estimator.moves == []
        assert model.estimator.moves is not fitted.moves
        assert not {"double_", "_inherited"} & vars(model.estimator).keys()


def test_old_files_and_pickles_gain_the_added_fields_of_a_record(monkeypatch):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Scaling(features.Scaling):
        power: int = 2

    Scaling.__module__, Scaling.__qualname__ = features.__name__, "Scaling"
    monkeypatch.setattr(features, "Scaling", Scaling)
    monkeypatch.setitem(ADDED, "Scaling.power", 1)
    for model in old_models("TableClustering"):
        assert {scaling.power for scaling in model._encoding.scalings} == {1}


def test_every_added_field_reaches_the_pickles_of_its_class():
    kinds = [registry.class_of(name) for name in registry.ESTIMATORS | registry.RECORDS]
    for entry, value in ADDED.items():
        owner, field = entry.split(".")
        served = [kind for kind in kinds if owner in (base.__name__ for base in kind.__mro__)]
        assert served, f"{entry} names no stored class"
        for kind in served:
            if issubclass(kind, tuple):  # a pickle calls it with the fields that it had
                assert kind._field_defaults[field] == value, entry
            else:
                assert issubclass(kind, Stored), f"derive {kind.__name__} from Stored"
