"""The matching of columns by name and the codes of levels, which all estimators share."""

import numpy as np
import pandas as pd
import pytest

from gpuclust.data.frames import match_columns
from gpuclust.data.mixed import MISSING, UNSEEN, learn_layout
from gpuclust.table.columns import Columns
from gpuclust.table.features import CODES, learn_encoding


def test_names_of_any_type_are_found_in_any_order():
    names = ["a", "{b}", 3, (1, "x"), None, 2.5]
    order = np.random.default_rng(0).permutation(len(names)).tolist()
    assert match_columns([*names, "z", "z"], [names[i] for i in order], "X") == order


@pytest.mark.parametrize(
    ("own", "message"), [(["a"], "X lacks column '{b}'"), (["a", "a"], "X repeats column 'a'")]
)
def test_the_first_faulty_name_is_told(own, message):
    with pytest.raises(ValueError, match=f"^{message}$"):
        match_columns(own, ["a", "{b}"], "X")


@pytest.mark.parametrize("count", [3, 126, 127, 300])  # pandas holds few codes in one byte
def test_estimators_and_tables_number_levels_alike(count):
    levels = [f"level {i:03}" for i in range(count)]
    cells = [*levels[::-1], None, "new"]
    expected = np.array([*range(count, 0, -1), MISSING, UNSEEN])
    fit = pd.DataFrame({"x": levels})
    new = pd.DataFrame({"x": cells})
    np.testing.assert_array_equal(learn_layout(fit)[0].encode(new).codes[:, 0], expected)
    encoding = learn_encoding({"x": Columns(fit).levels("x")}, CODES, "none")
    positions = encoding.encode({"x": Columns(new).levels("x")})[:, 0]
    np.testing.assert_array_equal(positions + 1, expected)
