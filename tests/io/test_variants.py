"""The everyday variants of one mixed table, as CSV and as xlsx."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

from tests.io.sheets import as_csv, as_xlsx

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = ["zip", "town", "spend", "visits"]
ROWS = [
    ["01234", "Zürich", 44992.81, 3],
    ["80331", "NA", -1.5, 1200],
    ["10115", "Bern", 1250.25, 7],
    ["04109", "None", 0.75, 15],
    ["20095", "Bern", 18.5, 980],
    ["50667", "Zürich", 7.125, 41],
]
EXPECTED = pd.DataFrame(ROWS, columns=NAMES)


@pytest.fixture(params=["line", "row"], ids=["csv", "xlsx"])
def unit(request):
    return request.param


@pytest.fixture
def rows(read, unit):
    write, name = (as_csv, "t.csv") if unit == "line" else (as_xlsx, "t.xlsx")
    return lambda cells, **options: read(write(cells), name, **options)


def same(frame, expected=EXPECTED):
    pd.testing.assert_frame_equal(frame, expected)


def respelled(spell, columns=(2, 3)):
    return [NAMES] + [[spell(c) if j in columns else c for j, c in enumerate(r)] for r in ROWS]


def with_cell(row, column, cell):
    cells = [list(row) for row in [NAMES, *ROWS]]
    cells[row][column] = cell
    return cells


SAME = {
    "clean": [NAMES, *ROWS],
    "numbers as text": respelled(str),
    "some numbers as text": with_cell(2, 2, "-1.5"),
    "padded": [[f" {cell}\xa0" for cell in row] for row in [NAMES, *ROWS]],
    "offset": [[], *(["", *row] for row in [NAMES, *ROWS])],
    "blank rows at the end": [NAMES, *ROWS, [" "], ["", "", "", ""]],
    "decomposed accents": respelled(lambda cell: unicodedata.normalize("NFD", cell), [1]),
    "exponents": respelled("{:.8e}".format, [2]),
    "decimal commas": respelled(lambda cell: str(cell).replace(".", ",")),
    "thousands commas": respelled("{:,}".format),
    "thousands points": respelled(lambda c: f"{c:_}".replace(".", ",").replace("_", ".")),
    "thousands spaces": respelled(lambda c: f"{c:_}".replace(".", ",").replace("_", "\xa0")),
    "thousands apostrophes": respelled(lambda cell: f"{cell:_}".replace("_", "'")),
}


@pytest.mark.parametrize("cells", SAME.values(), ids=SAME)
def test_everyday_forms_give_the_clean_result(rows, cells):
    same(rows(cells))


@pytest.mark.parametrize(
    "above",
    [
        [["Sales"], []],
        [["Exported", "2024-05-01"], ["By", "Ann"], ["Rows", 6], []],
        [["Where", "", "What", ""]],
    ],
    ids=["title", "details", "groups of columns"],
)
def test_what_stands_above_the_header_is_skipped_with_a_warning(rows, unit, above):
    line = len(above) + 1
    with pytest.warns(UserWarning, match=f"{unit} {line} is read as the header.*--header"):
        same(rows([*above, NAMES, *ROWS]))
    same(rows([*above, NAMES, *ROWS], header=line))


def test_a_title_above_text_alone(rows):
    with pytest.warns(UserWarning, match="2 is read as the header"):
        frame = rows([["Pets"], ["a", "b", "c"], ["x", "y", "z"], ["u", "v", "w"]])
    assert list(frame.columns) == ["a", "b", "c"]


def test_a_missing_header(rows, unit):
    unnamed = EXPECTED.set_axis([f"column{i}" for i in range(1, 5)], axis="columns")
    with pytest.warns(UserWarning, match=f"{unit} 1 looks like data.*--header 1"):
        same(rows(ROWS), unnamed)
    same(rows(ROWS, header=0), unnamed)
    assert list(rows(ROWS, header=1).columns) == ["01234", "Zürich", "44992.81", "3"]


def test_an_error_in_the_first_row_does_not_make_it_a_header(rows):
    with pytest.warns(UserWarning, match="looks like data|#DIV/0!"):
        assert len(rows(with_cell(1, 2, "#DIV/0!")[1:])) == len(ROWS)


def test_a_units_row(rows, unit):
    cells = [NAMES, ["", "", "EUR", "a year"], *ROWS]
    with pytest.warns(UserWarning, match=f"{unit} 2 has '(EUR|a year)'.*--skip-line 2"):
        assert len(rows(cells)) == len(ROWS) + 1
    same(rows(cells, skip_lines=[2]))


@pytest.mark.parametrize("name", ["Total", "", "Gesamt"])
def test_a_totals_row(rows, unit, name):
    cells = [NAMES, *ROWS, ["", name, 46267.9, 2246]]
    with pytest.warns(UserWarning, match=f"{unit} 8 looks like a row of totals.*--skip-line 8"):
        assert len(rows(cells)) == len(ROWS) + 1
    same(rows(cells, skip_lines=[8]))


def test_an_empty_row_inside_is_reported(rows, unit):
    with pytest.warns(UserWarning, match=f"{unit} 4 holds no values"):
        same(rows([NAMES, *ROWS[:2], [""] * 4, *ROWS[2:]]))


@pytest.mark.parametrize("blank", ["", " ", "n/a", "#N/A"])
def test_a_blank_among_numbers(rows, blank):
    np.testing.assert_array_equal(
        rows(with_cell(2, 3, blank))["visits"], [3, np.nan, 7, 15, 980, 41]
    )


@pytest.mark.parametrize("cell", ["#DIV/0!", "#VALUE!", "about 5", "\uff15", "$5", "1,234"])
@pytest.mark.parametrize("line", [3, 7])
def test_a_nearly_numeric_column_names_its_cell(rows, unit, cell, line):
    with pytest.warns(UserWarning, match=f"'visits' is kept as text: {unit} {line} has") as caught:
        frame = rows(with_cell(line - 1, 3, cell))
    assert repr(cell) in str(caught[0].message)
    assert frame["visits"][line - 2] == cell


def test_the_decimal_mark_settles_thousands(rows):
    cells = [["n"], ["1,234"], [980], ["12,500"]]
    cells = [[*row, "a" + "b" * i] for i, row in enumerate(cells)]
    with pytest.warns(UserWarning, match=r"'1,234', where ',' may mark thousands \(--decimal \.\)"):
        rows(cells)
    assert rows(cells, decimal=".")["n"].tolist() == [1234, 980, 12500]
    assert rows(cells, decimal=",")["n"].tolist() == [1.234, 980, 12.5]


def test_two_decimal_marks_in_a_column(rows, unit):
    cells = with_cell(2, 2, "-1,5")
    cells[1][2] = str(cells[1][2])  # a sheet's own numbers have no mark
    with pytest.warns(UserWarning, match=f"{unit} [23] has .*, but other cells mark decimals"):
        rows(cells)


def test_numbers_outnumbered_by_a_placeholder_are_not_categories(rows):
    cells = [["a", "x"]] + [["u", i + 0.5] for i in range(12)] + [["v", "-"]] * 30
    with pytest.warns(UserWarning, match="'x' is kept as text: .* 14 has '-'"):
        rows(cells)


def test_one_leading_zero_does_not_silently_make_codes(rows):
    cells = [["a", "x", "y"]] + [["u", 7 * i, 7 * i + 0.5] for i in range(40)] + [["v", "05", "05"]]
    with pytest.warns(UserWarning, match="'x' is kept as text: .* 42 has '05'"):
        assert rows(cells)["y"].iloc[-1] == 5


def test_a_ragged_line_names_the_flag_that_skips_it(read):
    content = as_csv([NAMES, ROWS[0], ["see below"], *ROWS[1:]])
    with pytest.raises(ValueError, match=r"line 3 has 1 cell .*--skip-line 3"):
        read(content)
    same(read(content, skip_lines=[3]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"skip_lines": [99]}, "there is no (line|row) 99"),
        ({"skip_lines": [0]}, "--skip-line must be"),
        ({"header": 7}, "no rows below the header"),
        ({"header": -1}, "--header"),
        ({"decimal": ";"}, "--decimal must be"),
        ({"sheet": "Nope"}, "--sheet"),
    ],
)
def test_bad_options_are_named(rows, options, message):
    with pytest.raises(ValueError, match=message):
        rows([NAMES, *ROWS], **options)
