"""Files that users already have keep opening, and the stored fields do not drift."""

import json
import zipfile

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import gpuclust
from gpuclust.persistence import registry
from gpuclust.persistence.files import load, save
from tests.persistence.cases import answers, cases
from tests.persistence.write_fixtures import CURRENT, FIXTURES

ADVICE = (
    "The stored fields have changed. If the current version of the format has been released, raise "
    "VERSION and add a migration in gpuclust/persistence/registry.py. Then run `python -m "
    "tests.persistence.write_fixtures`, with --replace if the version is unreleased."
)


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
    assert stored_fields(first) == stored_fields(CURRENT / f"{name}.gpuclust"), ADVICE


def test_every_estimator_and_record_has_a_fixture():
    exported = {name: getattr(gpuclust, name) for name in gpuclust.__all__}
    for name, item in exported.items():
        if isinstance(item, type) and issubclass(item, BaseEstimator):
            assert registry.name_of(item), f"add {name} to the registry and to cases.py"
    for name in registry.ESTIMATORS:
        assert type(load(CURRENT / f"{name}.gpuclust")) is registry.class_of(name)
    stored = {field[0] for path in CURRENT.glob("*.gpuclust") for field in stored_fields(path)}
    assert stored == {*registry.ESTIMATORS, *registry.RECORDS}
    assert all((FIXTURES / f"v{v}").is_dir() for v in range(1, registry.VERSION + 1))


def test_a_migration_brings_an_old_file_forward(monkeypatch):
    def rename(fields):
        if "inertia_" in fields:  # the parameter `estimator` is not fitted
            fields["cost_"] = fields.pop("inertia_")

    path = CURRENT / "SampledClustering.gpuclust"
    cost = load(path).estimator_.inertia_
    monkeypatch.setitem(registry.MIGRATIONS, (registry.VERSION, "KPrototypes"), rename)
    assert not hasattr(load(path).estimator_, "cost_")
    monkeypatch.setattr(registry, "VERSION", registry.VERSION + 1)
    assert load(path).estimator_.cost_ == cost
