import numpy as np
import pytest

from gpuclust.table.arff import parse_arff
from gpuclust.table.delimited import parse_delimited
from gpuclust.table.features import select_features
from gpuclust.table.options import Options

MIXED = ",name,zip,same,none,x,y\n0,a,01,5,,1,10\n1,b,02,5,,NA,30\n2,a,03,5,,5,80\n"


def features(text, **options):
    parse = parse_arff if text.startswith("@") else parse_delimited
    return select_features(parse(text), Options(n_clusters=2, **options))


def test_every_column_is_used_or_has_a_reason():
    found = features(MIXED, scale="none")
    assert found.left_out == {
        "column1": "row numbers",
        "name": "text, such as 'a'",
        "zip": "codes, such as '01'",
        "same": "constant",
        "none": "all blank",
    }
    assert found.blanks == {"x": 1}
    np.testing.assert_array_equal(found.X, [[1, 10], [3, 30], [5, 80]])


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e200, 0), (1e-200, 0), (1, 1.7e9)])
def test_standard_scale_ignores_units_and_offset(unit, offset):
    x = np.array([1.0, 2, 6])
    found = features("x\n" + "".join(f"{value}\n" for value in x * unit + offset))
    np.testing.assert_allclose(found.X[:, 0], (x - x.mean()) / x.std(), rtol=1e-9)


def test_cosine_sees_the_rows_as_they_are_unless_asked():
    np.testing.assert_array_equal(features(MIXED, metric="cosine").X[0], [5, 1, 10])
    scaled = features(MIXED, metric="cosine", scale="standard")
    np.testing.assert_allclose(scaled.X.std(axis=0), [0, 1, 1])


def test_hamming_uses_categories_and_makes_blank_one_of_them():
    found = features("a,x\nu,1.5\nv,\nu,\n", metric="hamming", scale="standard")
    equal = found.X[:, None] == found.X
    assert equal[0, 2].tolist() == [True, False]
    assert equal[1, 2].tolist() == [False, True]


def test_jaccard_reads_nominal_flags_and_takes_blank_for_absent():
    text = "@relation r\n@attribute a {1,0}\n@attribute b real\n@data\n1,?\n0,1\n"
    np.testing.assert_array_equal(features(text, metric="jaccard").X, [[1, 0], [0, 1]])


def test_the_label_is_never_clustered_on():
    text = "@relation r\n@attribute x real\n@attribute CLASS real\n@data\n1,4\n2,9\n"
    assert (features(text).label, list(features(text).unscaled)) == ("CLASS", ["x"])
    assert features(text, ignore=("class",)).label is None
    assert list(features(text, label="x").unscaled) == ["CLASS"]


def test_identifiers_and_blank_rows_get_a_warning():
    with pytest.warns(UserWarning, match="--ignore 'id'"):
        features("id,x\n" + "".join(f"{i},{i % 3}\n" for i in range(12)))
    with pytest.warns(UserWarning, match="line 3 is blank in every clustered column"):
        features("a,x\nu,1\nv,\nw,2\n")
