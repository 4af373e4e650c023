"""No algorithm asks whether its rows are in blocks, so each fit is written once."""

import ast
from collections import Counter
from pathlib import Path

import pytest

import gpuclust

ROOT = Path(gpuclust.__file__).parent
KINDS = {"Blocks", "SingleBlock", "HostBlocks", "DaskBlocks", "Assignment", "BlockAssignment"}
PROPERTIES = {"resident", "spread"}

# Where rows that cost a pass get another algorithm, by a property that they declare.
ALLOWED = {
    ("partition/kmeans.py", "spread"): 1,  # k-means||
    ("partition/kprototypes.py", "spread"): 1,
    ("sampling/rows.py", "resident"): 1,  # the cube method in three passes
    ("sampling/clustering.py", "resident"): 2,  # no pass to check the rows, and lazy labels
    ("sampling/objects.py", "is_dask"): 1,  # a collection is a table, and not a list of objects
}


def names_in(node):
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute))
    return {each.id if isinstance(each, ast.Name) else each.attr for each in names}


def questions(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and node.attr in PROPERTIES:
            yield node.attr
        elif isinstance(node, ast.Call) and "is_dask" in names_in(node.func):
            yield "is_dask"
        elif isinstance(node, ast.Call) and names_in(node.func) & {"isinstance", "issubclass"}:
            yield from names_in(node.args[1]) & KINDS
        elif isinstance(node, ast.MatchClass):
            yield from names_in(node.cls) & KINDS
        elif isinstance(node, ast.Compare):
            yield from names_in(node) & KINDS
            text = ast.unparse(node)
            if text.startswith(("blocks is ", "len(blocks.sizes)")):
                yield text
        elif isinstance(node, ast.ImportFrom):
            yield from {node.module} & {"gpuclust.rows.host", "gpuclust.rows.on_dask"}


def test_no_algorithm_asks_whether_its_rows_are_in_blocks():
    found = Counter(
        (path.relative_to(ROOT).as_posix(), question)
        for package in ("partition", "mixture", "sampling")
        for path in (ROOT / package).rglob("*.py")
        for question in questions(path.read_text("utf-8"))
    )
    assert dict(found) == ALLOWED


@pytest.mark.parametrize(
    "source",
    [
        "if blocks is None: pass",
        "if len(blocks.sizes) == 1: pass",
        "if isinstance(rows, list | contract.Blocks): pass",
        "if type(rows) is BlockAssignment: pass",
        "match rows:\n case SingleBlock(): pass",
        "if not is_dask(X): pass",
        "if rows.blocks.resident: pass",
        "from gpuclust.rows.host import HostBlocks",
    ],
)
def test_each_way_of_asking_is_found(source):
    assert len(list(questions(source))) == 1
