import gzip
import json
import random

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLEAN = '{"town": "Zürich", "x": 1.5, "n": 3}\n{"town": "NA", "x": 2, "n": -1}\n'
EXPECTED = pd.DataFrame({"town": ["Zürich", "NA"], "x": [1.5, 2], "n": [3, -1]})


@pytest.mark.parametrize("name", ["t.jsonl", "t.json", "t"])
@pytest.mark.parametrize(
    "content",
    [CLEAN, "\ufeff\n" + CLEAN.replace("\n", " \r\n\r\n").rstrip(), gzip.compress(CLEAN.encode())],
    ids=["clean", "untidy", "gzip"],
)
def test_everyday_forms(read, content, name):
    pd.testing.assert_frame_equal(read(content, name), EXPECTED)


def test_what_the_json_module_writes_comes_back(read):
    rng = random.Random(0)
    draws = {
        "t": lambda: rng.uniform(-1, 1) * 10.0 ** rng.randint(-30, 30),
        "T": lambda: rng.randint(-99, 99),
        'a/b~0 "c".d[0]\'; --': lambda: "".join(["w", *rng.choices('a,"\\\né😀', k=4), "w"]),
        "*": lambda: rng.random() < 0.5,
        "0": lambda: rng.choice(["01-02-03", "2024-01-02", None]),
    }
    rows = [{key: draws[key]() for key in rng.sample(list(draws), i % 6)} for i in range(60)]
    frame = read("\n".join(map(json.dumps, rows)), "t.jsonl")
    assert list(frame.columns) == list(dict.fromkeys(key for row in rows for key in row))
    for key, cells in frame.items():
        assert [None if pd.isna(c) else c for c in cells] == [row.get(key) for row in rows]


def test_long_numbers_codes_and_nested_values_are_kept(read):
    row = {"id": 2**53 + 1, "zip": "01234", "tags": ["a", "b"], "at": {"x": 1}, "ints": [1, 2]}
    cells = read(json.dumps(row), "t.jsonl").iloc[0].tolist()
    assert cells == [2**53 + 1, "01234", '["a","b"]', '{"x":1}', "[1,2]"]


def test_a_word_among_numbers_names_its_line(read):
    np.testing.assert_array_equal(read(CLEAN + '{"x": "n/a"}', "t.jsonl").x, [1.5, 2, np.nan])
    with pytest.warns(UserWarning, match="'x' is kept as text: line 4 has 'many'"):
        read(CLEAN + '\n{"x": "many"}', "t.jsonl")


@pytest.mark.parametrize(
    ("line", "fault"),
    [('{"x": 1', "valid JSON"), ('{"x": 1}{"x": 2}', "valid JSON"), ("[1]", "a JSON object")],
)
def test_a_bad_line_is_named_and_can_be_skipped(read, line, fault):
    content = f"{CLEAN}\n{line}\n"
    with pytest.raises(ValueError, match=f"t.jsonl: line 4 is not {fault}"):
        read(content, "t.jsonl")
    pd.testing.assert_frame_equal(read(content, "t.jsonl", skip_lines=[4]), EXPECTED)


@pytest.mark.parametrize("content", ['[{"x": 1}]', '{"x": {"0": 1, "1": 2}}', '{\n"x": 1\n}'])
def test_one_json_document_is_refused(read, content):
    with pytest.raises(ValueError, match="save the table as CSV or as JSON Lines"):
        read(content, "t.json")
