import csv
import json
from pathlib import Path

import pytest

SHOPS = """\
id,note,x,y,kind
007,=1+1,-9.50,-3.5,far
008,"a, ""b""\",1.0,1,near
009,-2+3,1.2,NA,near
010,@home,0.9,+1,near
011,,1.1,1,
"""


@pytest.fixture
def shops(tmp_path):
    path = tmp_path / "shops.csv"
    path.write_text(SHOPS)
    return path


def rows(path, **dialect):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **dialect))


@pytest.mark.parametrize(
    ("name", "linkage", "k", "least"),
    [
        ("Aggregation", "average", 7, 0.99),
        ("smile1", "single", 4, 1),
        ("smile2", "single", 4, 1),
        ("smile3", "single", 4, 1),
        ("COP", "ward", 3, 1),
    ],
)
def test_published_shapes_are_recovered(gpuclust, data_dir, name, linkage, k, least):
    file = data_dir / "shapes" / f"{name}.arff"
    flags = ("--method", "agglomerative", "--linkage", linkage, "-k", k, "--json")
    summary = json.loads(gpuclust("cluster", file, *flags).stdout)
    assert summary["label"]["ari"] >= least
    assert summary["sizes"] == sorted(summary["sizes"], reverse=True)


@pytest.mark.parametrize(
    ("flags", "method"),
    [("", "kmeans"), ("--metric hamming", "kmedoids"), ("--linkage ward", "agglomerative")],
)
def test_votes_split_by_party(gpuclust, data_dir, flags, method):
    file = data_dir / "arff" / "vote.arff"
    summary = json.loads(gpuclust("cluster", file, "-k", 2, "--json", *flags.split()).stdout)
    assert summary["method"] == method
    assert summary["label"]["purity"] > 0.8


def test_the_summary_accounts_for_columns_blanks_and_scores(gpuclust, shops):
    result = gpuclust("cluster", shops, "-k", 2, "--label", "kind", "--device", "cpu")
    for expected in (
        "5 rows in 2 clusters",
        "Numeric:     x\n",
        "Categorical: y\n",
        "id, note (identifiers or names)",
        "1 in y (a blank is the column's mean)",
        "Device:      cpu",
        "median x -9.5 against 1\n",
        "typical: 007 (line 2)",
        "near (3 of 4)",
        "ARI 1.000, purity 1.000, on 4 rows that have a label",
    ):
        assert expected in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_output_keeps_the_text_and_defuses_formulas(gpuclust, shops, name, delimiter):
    gpuclust("cluster", shops, "-k", 2, "-o", name, "--plot", "out.png")
    assert rows(name, delimiter=delimiter) == [
        ["id", "note", "x", "y", "kind", "cluster"],
        ["007", "'=1+1", "-9.50", "-3.5", "far", "1"],
        ["008", 'a, "b"', "1.0", "1", "near", "0"],
        ["009", "'-2+3", "1.2", "NA", "near", "0"],
        ["010", "'@home", "0.9", "+1", "near", "0"],
        ["011", "", "1.1", "1", "", "0"],
    ]
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    assert {path.name for path in Path().iterdir()} == {"shops.csv", name, "out.png"}


@pytest.mark.parametrize(
    ("flags", "k"),
    [
        (["--height", 4.5], 2),
        (["--height", 5.5], 1),
        (["--height", 6.5, "--metric", "minkowski", "-p", 1], 2),
    ],
)
def test_height_is_in_the_units_of_the_distance(gpuclust, flags, k):
    Path("two.csv").write_text("x,y\n0,0\n3,4\n")
    result = gpuclust("cluster", "two.csv", "--scale", "none", "--json", *flags)
    assert json.loads(result.stdout)["n_clusters"] == k


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-k many", "-k must be auto or a whole number"),
        ("-k 1-4", "each at least 2"),
        ("-k 2 --height 1", "but not both"),
        ("-k 2 --method kmeans --linkage ward", "--linkage does not go with --method kmeans"),
        ("-k 2 --variant diana --method kmedoids", "one of fasterpam, clara, not"),
        ("-k 2 --seed -1", "--seed must be"),
        ("-k 4 --sample 3", "the sample has only 3 rows"),
        ("-k 2 --numeric kind", "'kind' holds no numbers"),
        ("-k 2 --numeric x --ignore x", "named by --ignore and --numeric"),
        ("-k 0", "at least 1"),
        ("-k 6", "only 5 rows"),
        ("--height nan", "--height must be finite"),
        ("-k 2 --linkage wart", "--linkage must be one of ward"),
        ("-k 2 --linkage ward --metric cosine", "needs Euclidean"),
        ("-k 2 -p 3", "--metric minkowski"),
        ("-k 2 --label knid", "did you mean 'kind'"),
        ("-k 2 --ignore x --ignore y --ignore kind", "no column is left"),
        ("-k 2 --device abacus", "abacus"),
        ("-k 2 --device cuda:99", "Error: "),
        ("-k 2 -o shops.csv", "is the input"),
        ("-k 2 --save shops.csv", "is the input"),
        ("-k 2 -o out.csv --save out.csv", "two outputs are the same file"),
        ("-k 2 --report out.pdf", "must end in .html"),
        ("-k 2-4", "too few rows to try 4 clusters"),
        ("-k 2 -o out.docx", "must end in .csv"),
        ("-k 2 -o .", "is a folder"),
        ("-k 2 -o out.csv --plot nowhere/out.png", "does not exist"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_nothing(gpuclust, shops, flags, message):
    result = gpuclust("cluster", shops, *flags.split(), status=2)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert (list(shops.parent.iterdir()), shops.read_text()) == ([shops], SHOPS)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (None, "", "in.csv: No such file"),
        ("x,y\n1,2\n", "", "one row"),
        ("x,y\n1,2\n3\n4,5\n", "", "line 3 has 1 cell"),
        ("x y\n1 2\n3 4\n5 6\n7 8\n", "", "separated by commas"),
        ("x,y\n1,2\n0,0\n", "--metric cosine", "line 3 is 0"),
        ("x,Cluster\n1,2\n3,4\n", "-o out.csv", "already has a column 'Cluster'"),
    ],
)
def test_a_bad_file_gives_its_cause(gpuclust, content, flags, message):
    if content:
        Path("in.csv").write_text(content)
    assert message in gpuclust("cluster", "in.csv", "-k", 2, *flags.split(), status=2).stderr


def test_a_link_to_the_input_is_the_input(gpuclust, shops):
    Path("link.csv").hardlink_to(shops)
    assert "is the input" in gpuclust("cluster", shops, "-k", 2, "-o", "link.csv", status=2).stderr


def test_a_failed_write_leaves_the_old_file(gpuclust, shops, monkeypatch):
    def full_disk(cell):
        raise OSError(28, "No space left on device")

    Path("out.csv").write_text("old")
    monkeypatch.setattr("gpuclust.io.writing._defuse", full_disk)
    assert "No space" in gpuclust("cluster", shops, "-k", 2, "-o", "out.csv", status=2).stderr
    assert Path("out.csv").read_text() == "old"
    assert len(list(Path().iterdir())) == 2


def test_warnings_are_single_lines_beside_clean_json(gpuclust):
    Path("in.csv").write_text("1.5,2\n3,4\n9,9\n")
    result = gpuclust("cluster", "in.csv", "-k", 2, "--json")
    assert json.loads(result.stdout)["rows"] == 3
    assert result.stderr.startswith("Warning: line 1 looks like data")
    assert result.stderr.count("\n") == 1


def test_more_clusters_than_distinct_rows_and_a_blank_label(gpuclust):
    Path("in.csv").write_text("x,kind\n1,\n1,\n1,\n4,\n")
    result = gpuclust("cluster", "in.csv", "-k", 3, "--label", "kind", "--linkage", "ward")
    assert "distance 0 are split" in result.stderr
    assert "every label is blank" in result.stdout


def test_users_text_is_shown_not_obeyed(gpuclust):
    Path("in.csv").write_text("[/b]:cat:,$\\x$\x1b[2J,[red]\n1,2,[/i]\x07\n3,5,b\n")
    shown = gpuclust("cluster", "in.csv", "-k", 2, "--label", "[red]", "--plot", "p.svg").stdout
    for expected in ("[/b]:cat:", "\\x1b[2J", "commonest [red]", "[/i]\\x07"):
        assert expected in shown
    assert not {"\x1b", "\x07"} & set(shown)
