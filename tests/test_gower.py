"""Gower's metric against R's `daisy` and a naive version, on every back end."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from gpuclust import AgglomerativeClustering, closest_pair, linkage, pairwise_distances
from gpuclust.distances.metric import learn_metric, prepare
from gpuclust.ops.cpu import CpuOps
from tests import hard_inputs
from tests.support.cache import CHECKOUT

# daisy(flower, type = list(asymm = 3)), by R's cluster 2.1.4.
FLOWER = """
0.8875408497 0.527246732 0.3517973856 0.4115604575 0.2269199346 0.287622549 0.4234068627
0.5808823529 0.6094362745 0.3278594771 0.4267565359 0.5196486928 0.2926062092 0.6221813725
0.6935866013 0.7765114379 0.4610294118 0.5882352941 0.5504493464 0.7115779645 0.7549953315
0.685620915 0.4641339869 0.4933239963 0.5178338002 0.7096813725 0.5857843137 0.5998132586
0.5949346405 0.4461251167 0.4085901027 0.2176470588 0.4515114379 0.5651552288 0.4258636788
0.3432306256 0.5595704949 0.6038398693 0.510130719 0.5346405229 0.5993872549 0.6004901961
0.6166199813 0.6096405229 0.6057889823 0.7111111111 0.6630252101 0.7162173203 0.6383578431
0.418995098 0.3435866013 0.2960375817 0.8076797386 0.5570669935 0.651879085 0.5132761438
0.7464460784 0.3680147059 0.5531454248 0.3417892157 0.4247140523 0.4378267974 0.393557423
0.4797385621 0.4673202614 0.3779178338 0.4357609711 0.3864787582 0.5000816993 0.3336134454
0.5203431373 0.5259570495 0.8344537815 0.7863678805 0.4755310458 0.2163398693 0.5714869281
0.5870681606 0.4707749767 0.4828839869 0.5248366013 0.5170868347 0.3656862745 0.5818860878
0.5837535014 0.6785247432 0.6438316993 0.4107843137 0.6732492997 0.6703081232 0.5652369281
0.6391339869 0.6032679739 0.5049836601 0.3823529412 0.4975723623 0.5923436041 0.4692401961
0.6366421569 0.6639705882 0.4955473856 0.4216503268 0.5754084967 0.4558006536 0.4512254902
0.6378267974 0.470751634 0.1417892157 0.4864145658 0.4308006536 0.4194035948 0.2493464052
0.4396650327 0.2908963585 0.7422502334 0.6941643324 0.5198529412 0.3948120915 0.3812091503
0.41643324 0.3609477124 0.481232493 0.3986928105 0.3506069094 0.8057598039 0.2636029412
0.3445669935 0.2838643791 0.4806781046 0.7436683007 0.7015931373 0.5359477124 0.2331699346
0.1591503268 0.4295751634 0.6050653595 0.5629901961 0.5495506536 0.3784313725 0.3637721755
0.6722689076 0.6241830065 0.5733251634 0.435130719 0.4598039216 0.5427287582 0.5698120915
0.4513538749 0.4032679739 0.5096813725 0.1909430439 0.7796160131 0.6125408497
"""
SIZES = pd.CategoricalDtype(["XS", "S", "M", "L", "XL"], ordered=True)
PEOPLE = pd.DataFrame(
    {
        "age": [23, None, 61, 35, 48, 35],
        "constant": [7, 7, None, 7, 7, 7],
        "city": ["a", "b", None, "a", "c", "b"],
        "size": pd.Series(["S", "XL", "M", None, "S", "M"], dtype=SIZES),
        "grade": [1, 100, 10, 10, None, 2],
        "smoker": [0, 0, 1, None, 1, 0],
    }
)
PEOPLE_KINDS = {"ordinal": ["grade"], "asymmetric": ["smoker"], "w": [2, 1, 0.5, 3, 1.5, 4]}
# daisy(people, type = list(asymm = 6, ordratio = 5), weights = c(2, 1, 0.5, 3, 1.5, 4))
PEOPLE_IN_R = """
0.8333333333 0.7619047619 0.3263157895 0.5538847118 0.3289473684 0.7647058824 0.3333333333
0.8823529412 0.5 0.3909774436 0.1871345029 0.5588972431 0.3383458647 0.2 0.5889724311
"""
KINDS = {"categorical": [0, 17], "ordinal": [1], "asymmetric": [2, 3, 18]}


def numbers(text):
    return np.array(text.split(), float)


def table(n, seed, blanks=0.2, dtype="float64"):
    """19 columns, so more than one stage of the CUDA tile, of the kinds in KINDS."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 19)) * np.logspace(-3, 3, 19)
    X[:, [0, 1, 17]] = rng.integers(5, size=(n, 3)) ** 3
    X[:, KINDS["asymmetric"]] = rng.random((n, 3)) < 0.3
    return np.where(rng.random(X.shape) < blanks, np.nan, X).astype(dtype)


def naive_gower(X, categorical=(), ordinal=(), asymmetric=(), w=None):
    totals, counted = np.zeros((2, len(X), len(X)))
    for c, column in enumerate(X.astype("f8").T):
        if c in ordinal:
            column = pd.Series(column).rank(method="dense").to_numpy()
        a, b = column[:, None], column[None, :]
        counts = ~np.isnan(a + b) & ((a + b > 0) if c in asymmetric else True)
        spread = np.nanmax(column) - np.nanmin(column)
        terms = a != b if c in categorical else abs(a - b) / (spread or 1)
        totals += (1 if w is None else w[c]) * np.where(counts, terms, 0)
        counted += (1 if w is None else w[c]) * counts
    tells = counted.diagonal() > 0
    rule = (tells[:, None] | tells).astype(float)
    return np.divide(totals, counted, out=rule, where=counted > 0)


@pytest.fixture
def gower(backend):
    def run(X, Y=None, **kinds):
        X, Y = backend.asarray(X), None if Y is None else backend.asarray(Y)
        result = pairwise_distances(X, Y, "gower", device=backend.device, **kinds)
        assert type(result) is type(X)
        return backend.to_numpy(result)

    return run


def test_flower_equals_daisy(data_dir, gower):
    flower = pd.read_csv(data_dir / "classic" / "flower.csv")
    by_name = pairwise_distances(
        flower, metric="gower", categorical=["winters", "shadow", "color"], asymmetric="tubers",
        ordinal=["soil", "preference"],
    )  # fmt: skip
    by_position = gower(flower.to_numpy(), categorical=[0, 1, 3], asymmetric=[2], ordinal=[4, 5])
    assert_allclose(squareform(by_name), numbers(FLOWER), 1e-9)
    assert_allclose(squareform(by_position), numbers(FLOWER), 1e-9)


def test_a_frame_with_blanks_and_weights_equals_daisy(backend):
    before = PEOPLE.copy()
    result = pairwise_distances(PEOPLE, metric="gower", device=backend.device, **PEOPLE_KINDS)
    assert isinstance(result, np.ndarray)
    assert_allclose(squareform(result), numbers(PEOPLE_IN_R), 1e-9)
    pd.testing.assert_frame_equal(PEOPLE, before)


def test_polars_frames_lists_and_nullable_columns():
    polars = pytest.importorskip("polars")
    columns = {"n": [1, None, 3, 5], "t": ["a", "b", None, "a"], "b": [True, False, None, False]}
    expected = naive_gower(
        np.array([[1, 0, 1], [np.nan, 1, 0], [3, np.nan, np.nan], [5, 0, 0]]), [1], [], [2]
    )
    rows = list(zip(*columns.values(), strict=True))
    for X in (polars.DataFrame(columns), pd.DataFrame(columns).convert_dtypes(), rows):
        assert_allclose(pairwise_distances(X, metric="gower", asymmetric=[2]), expected)


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-12), ("float32", 1e-5)])
def test_ranges_and_ranks_come_from_both_tables(gower, dtype, rtol):
    X, w = table(200, 0, dtype=dtype), np.linspace(3, 0, 19)
    X[131:, [0, 1, 5]] += 2  # levels and a range that the first table does not have
    result = gower(X[:131], X[131:], w=w, **KINDS)
    assert result.dtype == dtype
    assert_allclose(result, naive_gower(X, w=w, **KINDS)[:131, 131:], rtol)


@pytest.mark.parametrize("blanks", [0, 0.2, 0.8])
def test_symmetric_to_the_bit_with_a_zero_diagonal_and_its_closest_pair(backend, gower, blanks):
    X = table(140, 1, blanks, "float32")
    result, expected = gower(X, **KINDS), naive_gower(X, **KINDS)
    assert_array_equal(result, result.T)
    assert_allclose(result, expected, 1e-5)
    i, j, distance = closest_pair(backend.asarray(X), "gower", device=backend.device, **KINDS)
    assert_allclose([distance, expected[i, j]], squareform(expected).min(), 1e-5)


def test_rows_with_no_column_in_common(gower):
    nan = np.nan
    X = np.array([[1, nan, 0], [nan, 2, 0], [nan, nan, 0], [nan, nan, nan]])
    assert_array_equal(squareform(gower(X, asymmetric=[2])), [1, 1, 1, 1, 1, 0])


def test_asymmetric_columns_alone_give_jaccard():
    X = np.random.default_rng(0).random((30, 4)) < 0.3
    result = pairwise_distances(X, metric="gower", asymmetric="all")
    assert_allclose(result, pairwise_distances(X, metric="jaccard"))


@pytest.mark.parametrize("name", ["gps", "timestamps", "two_cities"])
def test_data_far_from_the_origin(gower, name):
    X = getattr(hard_inputs, name)()[::3]
    assert_allclose(gower(X), naive_gower(X), 1e-6)


@pytest.mark.parametrize("unit", [1e308, 1e-300, np.float32(3e38), np.float32(1e-40)])
def test_units_do_not_matter(unit):
    X = np.array([[-1], [0], [1]], np.asarray(unit).dtype) * unit
    assert_allclose(squareform(pairwise_distances(X, metric="gower")), [0.5, 1, 0.5], 1e-6)


@pytest.mark.parametrize("method", ["single", "complete", "average"])
def test_linkage_equals_scipys(backend, method):
    X = table(60, 2)
    Z = linkage(backend.asarray(X), method, "gower", device=backend.device, **KINDS)
    assert_allclose(Z, hierarchy.linkage(squareform(naive_gower(X, **KINDS)), method), 1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_single_linkage_does_not_take_rows_at_distance_zero_for_equal(backend, seed):
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((40, 4)) < 0.3, np.nan, rng.integers(6, size=(40, 4)))
    Z = linkage(backend.asarray(X), "single", "gower", device=backend.device)
    assert_allclose(Z[:, 2], hierarchy.linkage(squareform(naive_gower(X)))[:, 2], 1e-12)


def test_the_estimator_and_the_leaf_order_take_frames():
    in_r = numbers(PEOPLE_IN_R)
    model = AgglomerativeClustering(linkage="average", metric="gower", metric_params=PEOPLE_KINDS)
    assert_allclose(model.fit(PEOPLE).linkage_matrix_, hierarchy.linkage(in_r, "average"), 1e-9)
    assert list(model.feature_names_in_) == list(PEOPLE.columns)
    ordered = linkage(PEOPLE, "average", "gower", True, **PEOPLE_KINDS)
    assert_allclose(ordered, hierarchy.linkage(in_r, "average", optimal_ordering=True), 1e-9)
    with pytest.raises(ValueError, match="euclidean metric only, not 'gower'"):
        linkage(PEOPLE, "ward", "gower")


def test_a_learnt_metric_reads_new_rows():
    metric, (known,) = learn_metric("gower", {"ordinal": ["grade"]}, X=PEOPLE.iloc[:, :5])
    new = pd.DataFrame(
        {"grade": [6], "size": ["XXL"], "city": ["z"], "constant": [9], "age": [99], "more": [0]}
    )
    ops, out = CpuOps(), np.empty((1, 6))
    ops.pairwise(*prepare(metric, ops, pickle.loads(pickle.dumps(metric)).read(new), known), out)
    # Two ranges of age; a column with no range; two unseen levels; rank 1.5 of 3.
    assert_allclose(out[0, 0], (2 + 0 + 1 + 1 + 0.5) / 5)


def test_frames_match_by_name():
    result = pairwise_distances(PEOPLE, PEOPLE.iloc[:, ::-1], "gower", **PEOPLE_KINDS)
    assert_allclose(squareform(result), numbers(PEOPLE_IN_R), 1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"Y": PEOPLE.drop(columns="city")}, "Y lacks column 'city'"),
        ({"Y": [[1, 2]]}, "Y has 2 features, but .* 6"),
        ({"Y": PEOPLE.assign(age="old")}, "Y has 'old' at row 0 of the numeric column 'age'"),
        ({"Y": PEOPLE.assign(age=np.inf)}, "Y contains infinity at row 0, column 'age'"),
        ({"ordinal": ["height"]}, "ordinal names the column 'height'"),
        ({"ordinal": ["city"]}, "'a' in the ordinal column 'city'.*ordered pandas categorical"),
        ({"asymmetric": ["grade"]}, "100.0 in the asymmetric column 'grade'"),
        ({"categorical": [4], "ordinal": ["grade"]}, "named as categorical and as ordinal"),
        ({"w": [1, 2]}, "one weight for each of 6 columns"),
        ({"p": 2}, "p belongs to"),
        ({"metric": "manhattan", "ordinal": [0]}, 'ordinal belongs to metric="gower"'),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(PEOPLE, **{"metric": "gower"} | arguments)


def test_other_metrics_do_not_import_pandas():
    code = "import sys, gpuclust; gpuclust.linkage; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT).returncode == 0
