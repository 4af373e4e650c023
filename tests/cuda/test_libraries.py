"""Arrays of other CUDA libraries go in where they lie, and results come back in their kind."""

import pickle
import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gpuclust as gc
from gpuclust.ops.transfer import to_numpy
from gpuclust.sampling import sample_rows
from tests.persistence.cases import cases

N = 240
GROUPS = np.arange(N) % 3
X = np.random.default_rng(0).poisson(1 + 20 * np.eye(7)[GROUPS]).astype("float32")
NAMES = list("abcdefg")
ESTIMATORS = [name for name in gc.__all__ if name[0].isupper()]
# These encode their columns on the host, whatever library they come from.
ON_THE_HOST = """KModes KPrototypes LatentClassMixture MarkovMixture MultinomialMixture
    PoissonMixture ExponentialMixture SampledClustering TableClustering""".split()  # noqa: SIM905


@pytest.fixture
def cupy(driver, monkeypatch):
    class Series:
        def __new__(cls, values, index):
            return Frame(pd.Series(values.get(), index))

    monkeypatch.setitem(sys.modules, "cudf", SimpleNamespace(DataFrame=Frame, Series=Series))
    return import_module("cupy")


class Frame:
    """As much of cuDF as we use, by its manual. cuDF itself is machine code, and needs a GPU."""

    __module__ = "cudf.core.dataframe"
    on_host = 0  # copies so far

    def __init__(self, table):
        self._table = table

    def __getattr__(self, name):
        if name not in ("columns", "dtype", "dtypes", "index", "ndim", "shape"):
            raise AttributeError(name)
        return getattr(self._table, name)

    def __len__(self):
        return len(self._table)

    def __getitem__(self, columns):
        return Frame(self._table[columns])

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a host NumPy array is not allowed")

    @property
    def iloc(self):
        return Frame(self._table.iloc)

    def isna(self):
        return Frame(self._table.isna())

    def to_cupy(self):
        return import_module("cupy").asarray(self._table.to_numpy(), order="F")

    def to_numpy(self):
        return (self.to_pandas() if self.ndim == 2 else self._table).to_numpy()

    def to_pandas(self):
        Frame.on_host += 1
        return self._table

    def copy(self):
        return Frame(self._table.copy())


def numba_array(cupy, values):
    from gpuclust.kernels.cuda.launch import cuda

    return cuda.as_cuda_array(cupy.asarray(values))


def model_of(name):
    if name == "SampledClustering":
        return gc.SampledClustering(gc.KMeans(3, random_state=0), 60, random_state=0)
    if name == "TableClustering":
        return gc.TableClustering(3, random_state=0)
    model = clone(cases()[name][0]).set_params(device="auto")
    reset = {"feature_weights": None, "label": None, "n_neighbors": 15, "n_init": 1}
    return model.set_params(**{k: v for k, v in reset.items() if k in model.get_params()})


@pytest.mark.filterwarnings("ignore:EM has not converged", "ignore:columns with a few whole")
@pytest.mark.parametrize("library", ["numba", "cudf"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator(cupy, driver, name, library, tmp_path, monkeypatch):
    monkeypatch.setattr("gpuclust.mixture.spread.SAMPLE", N // 2)  # rows that it does copy
    on_host = pd.DataFrame(X, np.arange(N)[::-1], NAMES) if library == "cudf" else X
    table = Frame(on_host) if library == "cudf" else numba_array(cupy, X)
    kind = type(table)
    if name == "TableClustering":
        kind = np.ndarray  # for every input
    expected = model_of(name).fit_predict(cupy.asarray(X))

    monkeypatch.setattr(Frame, "on_host", 0)
    model = model_of(name)
    with driver.traced(cub=False) as trace:
        labels = model.fit_predict(table)
    assert type(labels) is kind
    if kind is Frame:
        assert labels.index.equals(on_host.index)
    assert_array_equal(to_numpy(labels), to_numpy(expected))
    if name not in ON_THE_HOST:
        assert (model.device_, Frame.on_host) == ("cuda:0", 0)
        keeps_its_rows = name in ("DBSCAN", "HDBSCAN")  # on the host, for `predict`
        hashes_them = name == "EmbeddingClustering"  # up to 16 columns, which here are all
        assert trace.downloads.count(X.nbytes) == (keeps_its_rows or hashes_them)
    gc.save(model, tmp_path / "model")
    copies = pickle.loads(pickle.dumps(model)), gc.load(tmp_path / "model")
    for copy in copies:
        assert type(getattr(copy, "labels_", X)) is np.ndarray
    for method in ("transform", "predict_proba", "score_samples", "score"):
        if hasattr(model, method) and name != "TableClustering":
            found = getattr(model, method)(table)
            found = found if method == "score" else to_numpy(found)
            assert_allclose(found, getattr(copies[0], method)(on_host), 1e-3, 1e-4)
    if hasattr(model, "predict"):
        predicted = model.predict(table)
        assert type(predicted) is kind
        for copy in copies:
            assert_array_equal(copy.predict(on_host), to_numpy(predicted))


@pytest.mark.parametrize("library", ["numba", "cudf"])
def test_functions_labels_and_weights(cupy, library):
    def foreign(values):
        if library == "numba":
            return numba_array(cupy, values)
        return Frame(pd.DataFrame(values) if values.ndim == 2 else pd.Series(values))

    for function, arguments in [
        (gc.pairwise_distances, [X]),
        (gc.metrics.silhouette_samples, [X, GROUPS]),
        (lambda X: sample_rows(X, 30, random_state=0).indices, [X]),
        (lambda X, w: gc.KMeans(3, random_state=0).fit(X, None, w).cluster_centers_, [X, X[:, 0]]),
    ]:
        result = function(*map(foreign, arguments))
        by_row = result.shape == (N,)
        assert type(result) is (type(foreign(X)) if by_row or library == "numba" else cupy.ndarray)
        assert_allclose(to_numpy(result), function(*arguments), rtol=1e-4)
    assert gc.metrics.purity(foreign(GROUPS), foreign(GROUPS + 1)) == 1
    assert gc.select_k(gc.KMeans(random_state=0), foreign(X), range(2, 5)).best_k == 3


@pytest.mark.parametrize(
    "model",
    [
        gc.DivisiveClustering(3, method="monothetic"),
        gc.KMedoids(3, metric="gower", random_state=0),
        gc.SampledClustering(gc.AgglomerativeClustering(3), N, random_state=0),
    ],
    ids=["monothetic", "Gower", "a sample of all rows"],
)
def test_other_routes_keep_a_cudf_frame_s_index(cupy, model):
    on_host = pd.DataFrame(X, np.arange(N)[::-1], NAMES)
    labels = clone(model).fit_predict(Frame(on_host))
    assert labels.index.equals(on_host.index)
    assert_array_equal(to_numpy(labels), clone(model).fit_predict(on_host))


def test_a_blank_or_a_word_in_a_cudf_frame_is_named(cupy):
    for value, message in (np.nan, "NaN at row 1, column 'y'"), ("a", "'a' at row 1, column 'y'"):
        with pytest.raises(ValueError, match=message):
            gc.KMeans(1).fit(Frame(pd.DataFrame({"x": [1, 2], "y": [1, value]})))


def test_results_reach_pytorch_through_dlpack(cupy, driver, monkeypatch):
    """PyTorch's CUDA build is gigabytes of machine code, so this has only its manners."""

    class Tensor:
        device = "cuda:0"

        def __init__(self, array):
            self.array = array
            self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        def detach(self):
            return self

        def float(self):
            return Tensor(self.array)

        def to(self, device):
            return self.array.get()

    def asarray(array, device):
        return Tensor(cupy.asarray(memoryview(array)))  # which a CuPy array does not allow

    torch = ModuleType("torch")
    vars(torch).update(vars(import_module("array_api_compat.cupy")), Tensor=Tensor, asarray=asarray)
    torch.from_dlpack = lambda array: Tensor(cupy.from_dlpack(array))
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setitem(sys.modules, "array_api_compat.torch", torch)
    monkeypatch.setattr("array_api_compat.torch", torch, raising=False)

    tensor = Tensor(cupy.asarray(X))
    with driver.traced(cub=False) as trace:
        model = gc.KMeans(3, random_state=0).fit(tensor)
    assert (type(model.labels_), model.device_) == (Tensor, "cuda:0")
    assert X.nbytes not in trace.downloads
    assert_array_equal(model.labels_.array.get(), gc.KMeans(3, random_state=0).fit_predict(X))

    tensor.dtype = "torch.bfloat16"
    tensor.__dlpack__ = None  # neither NumPy nor CuPy takes that type
    assert_array_equal(model.predict(tensor).array.get(), model.labels_.array.get())


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans", "KMedoids"])
def test_set_output_makes_a_frame_of_cupy_input(cuda, name):
    model = model_of(name)
    expected = model.fit_transform(cuda.asarray(X)).get()
    with sklearn.config_context(transform_output="polars"):
        assert_array_equal(model.transform(cuda.asarray(X)).to_numpy(), expected)
    frame = model.set_output(transform="pandas").fit_transform(cuda.asarray(X))
    assert list(frame.columns) == list(model.get_feature_names_out())
    assert_array_equal(frame, expected)


def test_a_sparse_matrix_on_a_gpu_is_refused_by_name(cuda):
    matrix = import_module("cupyx.scipy.sparse").csr_matrix((3, 2))
    with pytest.raises(TypeError, match=r"sparse matrix on a GPU; use X\.get\(\)"):
        gc.KMeans(1).fit(matrix)
