"""What a model file can hold, and what happens to bad ones."""

import datetime as dt
import io
import json
import pickle
import random
import zipfile
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse
import sklearn.cluster
from sklearn.exceptions import NotFittedError

from gpuclust import KMeans, KMedoids, KModes, SampledClustering
from gpuclust.persistence import archive
from gpuclust.persistence.files import load, save
from tests.persistence.cases import FRAME, POINTS
from tests.persistence.write_fixtures import stored_file

DAYS = pd.to_datetime(["2024-01-01", "2024-06-01"])
LEVELS = {
    "text": pd.Series(["a", "\ud800\0"], dtype=object),
    "inferred text": pd.Series(["a", None]),
    "nullable text": pd.Series(["a", None], dtype="string"),
    "nullable integers": pd.Series([2**60 + 1, None], dtype="Int64"),
    "numbers and text": pd.Series([1, "1"]),
    "floats": pd.Series([np.inf, 0.1]),
    "huge integers": pd.Series([10**30, -1]),
    "tuples": pd.Series([(1, "a"), (2, "b")]),
    "decimals and bytes": pd.Series([Decimal("0.1"), b"\xff"]),
    "days and times": pd.Series([dt.date(2024, 1, 1), dt.time(12, 30)]),
    "timestamps": pd.Series(DAYS),
    "zoned timestamps": pd.Series(DAYS.tz_localize("Europe/Berlin")),
    "durations": pd.Series(DAYS - DAYS[0]),
    "months": pd.Series(DAYS.to_period("M")),
    "bins": pd.Series(pd.cut([1, 9], [0, 5, 10])),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gpuclust"


@pytest.fixture
def model():
    return load(stored_file("KMeans"))


def members_of(name):
    with zipfile.ZipFile(stored_file(name)) as stored:
        return {member: stored.read(member) for member in stored.namelist()}


def write(path, members):
    with zipfile.ZipFile(path, "w") as edited:
        for member, data in members.items():
            edited.writestr(member, data)
    return path


def edited(path, old, new):
    members = members_of("KMeans")
    assert old in members["model.json"]
    return write(path, members | {"model.json": members["model.json"].replace(old, new)})


@pytest.mark.parametrize("levels", LEVELS.values(), ids=LEVELS)
def test_categories_of_any_type_still_match(levels, path):
    frame = pd.DataFrame({("name", 1): levels.iloc[[0, 1, 1, 0]]})
    fitted = KModes(2, init="cao", device="cpu").fit(frame)
    save(fitted, path)
    loaded = load(path)
    assert loaded.predict(frame).tolist() == fitted.labels_.tolist() != [0] * 4
    assert loaded.score(frame) == 0
    assert list(loaded.cluster_centers_.columns) == [("name", 1)]


def test_values_come_back_as_they_were(model, path):
    plain = {1: (float("-inf"), range(2, 9), {"a"}), "type": [np.float32(0.1), np.str_("s"), None]}
    frame = pd.DataFrame([[1, "a", 0.5]] * 2, ["r", "r"], ["x", "x", 3]).rename_axis("row")
    model.kept_ = plain, frame, frame[3], scipy.sparse.eye_array(3), np.empty((0, 2), object)
    save(model.set_params(random_state=np.random.default_rng(0)), path)
    loaded = load(path)
    assert repr(loaded.kept_[0]) == repr(plain)
    pd.testing.assert_frame_equal(loaded.kept_[1], frame)
    pd.testing.assert_series_equal(loaded.kept_[2], frame[3])
    np.testing.assert_array_equal(loaded.kept_[3].toarray(), np.eye(3))
    assert loaded.kept_[4].shape == (0, 2)
    assert loaded.random_state is None


def test_arrays_of_any_device_load_as_numpy(backend, model, path):
    labels = model.labels_
    model.labels_, model.device = backend.asarray(labels), backend.device
    save(model, path)
    assert type(load(path).labels_) is np.ndarray
    np.testing.assert_array_equal(load(path).labels_, labels, strict=True)


def test_a_model_from_a_gpu_predicts_on_any_machine(model, path):
    save(model.set_params(device="cuda"), path)
    assert load(path).predict(FRAME).tolist() == model.labels_.tolist()


def test_what_cannot_be_saved_is_named_and_the_old_file_stays(model, path):
    def taxicab(a, b):
        return np.abs(a - b).sum()

    class Mine(KMeans):
        pass

    path.write_text("old")
    medoids = load(stored_file("KMedoids")).set_params(metric=taxicab)
    assert type(medoids) is KMedoids
    with pytest.raises(ValueError, match=r"KMedoids\.metric is the function 'taxicab'"):
        save(medoids, path)
    foreign = SampledClustering(sklearn.cluster.KMeans(2), 12, sampler="random").fit(POINTS)
    with pytest.raises(ValueError, match=r"SampledClustering\.estimator is a sklearn\."):
        save(foreign, path)
    with pytest.raises(ValueError, match=r"own estimators, not a .*Mine"):
        save(Mine(), path)
    with pytest.raises(NotFittedError):
        save(KMeans(), path)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        save(model, path.parent / "none" / "m")
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_an_interrupted_save_leaves_nothing(model, path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(archive.npy, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(model, path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 1', b'"version": 99', "newer format 99.*upgrade gpuclust"),
        (b'"type": "KMeans"', b'"type": "os.getcwd"', "unknown 'os.getcwd'.*upgrade"),
        (b'"inertia_"', b'"predict"', "damaged.*would hide a method"),
        (b'"inertia_"', b'"__class__"', "damaged.*would hide a method"),
        (b'"n_clusters"', b'"k"', "damaged.*n_clusters"),
        (b'"number": 1', b'"number": 0', "damaged"),
        (b"gpuclust model", b"other model", "not a model file"),
        (b'"model": ', b'"model": ' + b"[" * 100_000, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_edited_documents_are_refused(path, old, new, message):
    with pytest.raises(ValueError, match=message):
        load(edited(path, old, new))


def test_nothing_is_unpickled(model, path):
    path.write_bytes(pickle.dumps(model))
    with pytest.raises(ValueError, match="is not a model file"):
        load(path)
    np.save(objects := io.BytesIO(), np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match="no plain array"):
        load(write(path, members_of("KMeans") | {"arrays/0.npy": objects.getvalue()}))


def test_oversized_files_are_refused_before_they_are_read(model, path, monkeypatch):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(claim := io.BytesIO(), header)
    with pytest.raises(ValueError, match="not as long as its shape says"):
        load(write(path, members_of("KMeans") | {"arrays/0.npy": claim.getvalue()}))
    endless = b'"inertia_": {"type": "range", "start": 0, "stop": 10000000000000, "step": 1}, "x_"'
    with pytest.raises(MemoryError, match="The model needs"):
        load(edited(path, b'"inertia_"', endless))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    with pytest.raises(MemoryError, match="The model needs"):
        load(stored_file("KMeans"))
    monkeypatch.setattr(archive, "MOST_JSON", 100)
    for call in (lambda: load(stored_file("KMeans")), lambda: save(model, path)):
        with pytest.raises(ValueError, match="and the limit is"):
            call()


def test_damaged_bytes_give_the_same_model_or_a_clear_error(model, path):
    rng, whole = random.Random(0), stored_file("KMeans").read_bytes()
    save(model, path)
    expected, messages = path.read_bytes(), []
    for _ in range(400):
        data, at = bytearray(whole), rng.randrange(len(whole))
        data[at : at + rng.choice([1, 1, 1, 0, 8, len(whole)])] = rng.randbytes(1)
        path.write_bytes(data)
        try:
            save(load(path), path)
        except (ValueError, MemoryError) as error:
            messages.append(str(error))
        else:
            assert path.read_bytes() == expected
    assert len(messages) > 300
    assert all("model" in message for message in messages)


@pytest.mark.filterwarnings("ignore")
def test_scrambled_documents_give_an_estimator_or_a_value_error(path):
    rng, members, refused = random.Random(0), members_of("TableClustering-tree"), 0
    for _ in range(150):
        nodes = []
        document = json.loads(members["model.json"], object_hook=lambda n: nodes.append(n) or n)  # noqa: B023
        node, other = rng.choices(nodes, k=2)
        stranger = json.loads(json.dumps(rng.choice(list(other.values()))))
        node[rng.choice(list(node))] = rng.choice([stranger, stranger, None, -1, "", [], {}])
        try:
            loaded = load(write(path, members | {"model.json": json.dumps(document)}))
        except ValueError:
            refused += 1
        else:
            assert type(loaded).__name__ == "TableClustering"
    assert refused > 50


def test_numpy_alone_opens_the_arrays(model):
    with np.load(stored_file("KMeans")) as stored:
        fields = json.loads(stored["model.json"])["model"]["fields"]
        centres = stored[f"arrays/{fields['cluster_centers_']['number']}"]
    np.testing.assert_array_equal(centres, model.cluster_centers_)
    assert model.predict(FRAME[["y", "x"]]).tolist() == model.labels_.tolist()
