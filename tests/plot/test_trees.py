"""Names under a dendrogram, and the clustermap."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from scipy.stats import zscore

from gpuclust import TableClustering
from gpuclust.io.reading import load_table
from gpuclust.plot import clustermap, dendrogram
from gpuclust.plot.canvas import PALETTE
from gpuclust.plot.overview import Pictures

NAMES = np.array([f"{i:03}" for i in range(70)], object)
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(70, 5)), NAMES, list("abcde"))
TREE = hierarchy.ward(FRAME)


def texts(labels):
    return [label.get_text() for label in labels]


def wide_axes():
    return Figure(figsize=(10, 4)).subplots()


@pytest.mark.parametrize("names", [FRAME, FRAME.index, NAMES.tolist()], ids=type)
def test_names_follow_the_leaves(names):
    ax = dendrogram(TREE, names=names, ax=wide_axes())
    assert texts(ax.get_xticklabels()) == NAMES[hierarchy.leaves_list(TREE)].tolist()


def test_where_names_do_not_fit_branches_show_their_sizes():
    ax = dendrogram(TREE, names=NAMES, ax=Figure(figsize=(5, 4)).subplots())
    expected = hierarchy.dendrogram(TREE, 50, "lastp", labels=NAMES, no_plot=True)["ivl"]
    assert texts(ax.get_xticklabels()) == expected


def test_names_stay_text():
    index = pd.MultiIndex.from_tuples([("$\\x$", 1), ("a\nb", 2), ("long" * 20, 3)])
    ax = dendrogram([[0, 1, 1, 2], [3, 2, 2, 3]], names=index, ax=wide_axes())
    ax.figure.draw_without_rendering()
    assert texts(ax.get_xticklabels()) == ["\\$\\x\\$ 1", "a b 2", "long" * 6 + "l..."]
    with pytest.raises(ValueError, match="names must have one entry for each of 70 rows"):
        dendrogram(TREE, names=NAMES[1:], ax=ax)


@pytest.mark.parametrize("kind", ["index", "column", "ignored", "unchosen", "file", "sample"])
def test_a_tables_tree_names_its_rows(kind, tmp_path):
    names = NAMES if kind in ("index", "ignored", "file") else "no. " + NAMES
    table = FRAME.reset_index(drop=True)
    table = FRAME if kind == "index" else table.assign(serial=np.arange(70) + 5, name=names)
    if kind == "file":
        table.drop(columns="serial").to_csv(tmp_path / "table.csv", index=False)
        table = load_table(tmp_path / "table.csv")
    options = {
        "ignored": {"ignore": "name"},
        "unchosen": {"columns": ["a", "b"]},
        "sample": {"sample_size": 30},
    }.get(kind, {})
    model = TableClustering(3, linkage="ward", random_state=0, **options).fit(table)
    if kind == "sample":
        names = names[model.sample_indices_]
    ax = wide_axes()
    Pictures(model, table).dendrogram(ax)
    expected = names[hierarchy.leaves_list(model.estimator_.linkage_matrix_)].tolist()
    assert texts(ax.get_xticklabels()) == expected


def test_the_clustermap_orders_cells_names_and_colours_by_scipys_trees():
    labels = hierarchy.cut_tree(hierarchy.ward(zscore(FRAME, ddof=1)), 3)[:, 0]
    drawn = clustermap(FRAME, labels, method="ward", scale="columns", figure=Figure((8, 12)))
    drawn.figure.draw_without_rendering()
    scores = zscore(FRAME.to_numpy(), ddof=1)
    rows = hierarchy.leaves_list(hierarchy.ward(scores))
    columns = hierarchy.leaves_list(hierarchy.ward(scores.T))
    np.testing.assert_array_equal(drawn.row_order, rows)
    np.testing.assert_array_equal(drawn.column_order, columns)
    (image,) = drawn.ax.images
    np.testing.assert_allclose(image.get_array(), scores[rows][:, columns])
    assert image.norm.vmin == -image.norm.vmax
    assert texts(drawn.ax.get_yticklabels()) == NAMES[rows].tolist()
    assert texts(drawn.ax.get_xticklabels()) == FRAME.columns[columns].tolist()
    strip = drawn.figure.axes[-1].images[0].get_array()
    np.testing.assert_allclose(strip[:, 0], PALETTE[labels[rows]])

    left, top = drawn.figure.axes[1:3]
    assert (left.get_ylim(), top.get_xlim()) == (drawn.ax.get_ylim(), drawn.ax.get_xlim())
    corners = np.concatenate(left.collections[0].get_segments())
    assert sorted(corners[corners[:, 0] == 0, 1]) == list(range(70))
    assert corners[:, 0].max() == drawn.row_tree[-1, 2]


def test_a_clustermap_of_many_equal_rows_and_one_of_blanks_with_given_trees():
    drawn = clustermap(np.ones((1500, 3), int), scale="rows", figure=Figure())
    assert sorted(drawn.row_order) == list(range(1500))
    assert drawn.ax.get_ylabel() == "1,500 rows"
    assert not drawn.ax.images[0].get_array().any()

    trees = {"row_tree": TREE, "column_tree": hierarchy.ward(FRAME.T)}
    drawn = clustermap(FRAME.mask(FRAME > 1), **trees, figure=Figure())
    assert drawn.ax.images[0].get_array().mask.sum() == (FRAME > 1).sum().sum()


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        (FRAME[["a"]], {}, "one column"),
        (FRAME, {"scale": True}, "scale must be"),
        (FRAME[:9], {"row_tree": TREE}, "row_tree joins 70 leaves, but X has 9 rows"),
        (FRAME.assign(b=np.nan), {}, "NaN at row 0, column 1"),
        (FRAME.assign(b=np.inf), {"scale": "rows"}, "infinity at row 0, column 1"),
        (FRAME.assign(b=1), {"metric": "correlation"}, "tree of the columns.* row 1 of y is const"),
    ],
)
def test_bad_clustermaps(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        clustermap(X, **arguments)
