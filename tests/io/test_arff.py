import gzip
import random
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from gpuclust.io.formats.arff import parse_arff

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SHOPS = r"""% Shops, and what's known of them
@relation 'shops 2024'

@attribute 'net spend' numeric  % in euros
@attribute visits integer [0, 100]
@attribute opened date 'yyyy-MM-dd'
@attribute note string
@attribute class{a, "b c", '?'}
@data
44992.81,3,2024-01-15,'it\'s 5%, {really}\n\u00e9',a
% a comment between rows
-1e-3 , ? , ? , "say \"hi\"" , 'b c' % and after one
.5	7	1999-12-31	?	'?'
"""
HEADER = "@relation r\n@attribute x numeric\n@attribute c {a,b}\n@data\n"


def test_every_type_with_quotes_escapes_and_comments(read):
    frame = read(SHOPS, "shops.arff")
    assert list(frame.columns) == ["net spend", "visits", "opened", "note", "class"]
    np.testing.assert_array_equal(frame.iloc[:, :2], [[44992.81, 3], [-1e-3, np.nan], [0.5, 7]])
    assert frame["opened"].tolist() == [pd.Timestamp(d) for d in ("2024-01-15", None, "1999-12-31")]
    assert frame["note"].fillna("").tolist() == ["it's 5%, {really}\né", 'say "hi"', ""]
    assert frame["class"].tolist() == list(frame["class"].cat.categories) == ["a", "b c", "?"]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (SHOPS.replace("\n", "\r\n"), "a.arff"),
        ("\ufeff" + SHOPS.rstrip(), "A.ARFF"),
        (SHOPS.replace("@attribute", "  @ATTRIBUTE").replace("numeric", "Real"), "a.arff"),
        (gzip.compress(SHOPS.encode()), "a.arff.gz"),
        (SHOPS, "a.txt"),
    ],
    ids=["crlf", "bom", "case", "gzip", "other suffix"],
)
def test_everyday_forms(read, content, name):
    pd.testing.assert_frame_equal(read(content, name), read(SHOPS, "clean.arff"))


def test_a_sparse_row_omits_zeros_and_first_values(read):
    frame = read(HEADER + "{1 b}\n{0 2.5}\n{}\n{0 ?, 1 ?}\n7,b\n", "a.arff")
    np.testing.assert_array_equal(frame["x"], [0, 2.5, 0, np.nan, 7])
    assert frame["c"].cat.codes.tolist() == [1, 0, 0, -1, 1]


def test_instance_weights_are_not_values(read):
    with pytest.warns(UserWarning, match="weights are ignored"):
        frame = read(HEADER + "1,a,{5}\n{0 2}, {0.5}\n3,b {1}\n", "a.arff")
    assert frame["x"].tolist() == [1, 2, 3]


def test_an_untyped_attribute_is_typed_by_its_values(read):
    frame = read("@relation r\n@attribute x\n@attribute class\n@data\n1.5,u\n?,v", "a.arff")
    np.testing.assert_array_equal(frame["x"], [1.5, np.nan])
    assert frame["class"].tolist() == ["u", "v"]


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ("", "2001-04-03T12:12:12", "2001-04-03 12:12:12"),
        ("'dd/MM/yy HH:mm:ss.SSS'", "'03/04/01 13:05:09.250'", "2001-04-03 13:05:09.25"),
        ("\"EEE, d MMM yyyy 'at' h a\"", "'Tue, 3 Apr 2001 at 1 PM'", "2001-04-03 13:00"),
        ("\"yyyy-MM-dd'T'HH:mmZ\"", "2001-04-03T12:00+0200", "2001-04-03 10:00"),
        ("yyyyMMdd", "15820101", "1582-01-01"),
    ],
)
def test_java_date_formats(read, pattern, cell, expected):
    frame = read(f"@relation r\n@attribute t date {pattern}\n@data\n{cell}\n", "a.arff")
    assert frame["t"][0] == pd.Timestamp(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "1,a\n2\n", "line 6: expected 2 values but found 1"),
        (HEADER + "1,5,a\n", "line 5: expected 2 values but found 3"),
        (HEADER + "1,,a\n", "line 5: value 2 is empty"),
        (HEADER + "1,a\n\n2,z\n", "line 7: attribute 'c': 'z' is not among"),
        (HEADER + "one,a\n", "line 5: attribute 'x': 'one' is not a finite number"),
        (HEADER + "1,'a\n", "line 5: a quote is not closed"),
        (HEADER + "{2 a}\n", "line 5: the sparse index '2'"),
        (HEADER + "{0 1, 0 2}\n", "line 5: the sparse index '0' is repeated"),
        (HEADER + "{0}\n", "line 5: a sparse row holds pairs"),
        (HEADER, "no rows below @data"),
        ("@relation r\n@attribute x real\n", "no @data line"),
        ("@relation r\n@attribute bag relational\n", "line 2: 'bag' is relational"),
        ("@relation r\n@attribute net spend real\n", "line 2: the type of 'net'"),
        ("@relation r\n@attribute x real\n@attribute x real\n", "line 3: two attributes"),
        ("@relation r\n@attribute c {a,\nb}\n", "line 2: the values of 'c'"),
        ("@relation r\n@attribute t date ww\n", "line 2: 'w' in the date format"),
        ("@relation r\n@attribute t date yyyy\n@data\nMay\n", "line 4: .*not a date"),
        ("x,y\n1,2\n", "line 1: expected @relation"),
    ],
    ids=lambda value: value[-25:],
)
def test_errors_name_the_line_and_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, "a.arff")


def test_damaged_text_gives_a_table_or_a_value_error():
    rng = random.Random(0)
    pieces = [*"{},'\"\\%? \n@0-.eyd", "", "@data\n", "date", "string", "{0 1}", "1e999", "\\ud800"]
    tables = 0
    for _ in range(1500):
        text = list(SHOPS + "{0 1, 4 'b c'}, {2}\n")
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 8)] = rng.choice(pieces)
        with warnings.catch_warnings(action="ignore", category=UserWarning), suppress(ValueError):
            table = parse_arff("".join(text).splitlines())
            assert table.values.shape == (table.store.n_rows, len(table.header))
            tables += 1
    assert tables > 100


def test_a_sparse_table_too_large_for_the_memory_is_refused_before_its_rows(read, monkeypatch):
    monkeypatch.setattr("gpuclust.io.cells.store.free_host_memory", lambda: 1e6)
    header = "@relation r\n" + "".join(f"@attribute w{i} real\n" for i in range(200)) + "@data\n"
    with pytest.raises(MemoryError, match="500 rows and 200 columns"):
        read(header + "{never read}\n" * 500, "a.arff")
