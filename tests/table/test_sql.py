"""The query of `to_sql`, run by DuckDB, SQLite and PostgreSQL, gives what `predict` gives."""

from decimal import Decimal
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuclust import TableClustering, load
from gpuclust.table.sql import query
from tests.persistence.cases import MIXED
from tests.table import databases

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ANSWERS = ["Strongly disagree", "Disagree", "Agree", "Strongly agree", "Don't know"]
HOSTILE = ["it's", "'); DROP TABLE t; --", "back\\", "\\'", 'say "x"', "%s ? :a $1 {0}", "é\n;😀"]


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgresql"])
def assigned(request):
    """The clusters that an engine gives to a frame's rows."""

    def by(run):
        def assigned(model, frame, table="sales.customers"):
            parts = table.split(".") if isinstance(table, str) else table
            names, rows = run(frame, model.to_sql(table, request.param), *parts)
            assert names == [*frame, "cluster"]
            return [int(row[-1]) for row in rows]

        return assigned

    if request.param == "postgresql":
        with databases.postgresql() as run:
            yield by(run)
    else:
        yield by(getattr(databases, f"in_{request.param}"))


def customers(seed, n, is_later=False):
    """Groups that overlap, so that every column decides some rows. Later ones are stranger."""
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=n)

    def levels(*words):
        return np.array(words, object)[(group + rng.integers(2, size=n)) % len(words)]

    frame = pd.DataFrame(
        {
            "spent": rng.lognormal(group / 2, 1 + is_later),
            "age": np.where(np.arange(n) % 97 == 5, 4000, rng.normal(40 + 8 * group, 8).round()),
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.normal(2 * group, 2), unit="D").round("s"),
            "shop": levels("north", "south", "web", *[" web\t", "moon", ""] * is_later),
            "member": levels(True, False),
            "plan": levels(1.0, 2.5, *[10.0] * is_later).astype(float),
            "answer": levels(*ANSWERS[seed % 2 :] if is_later else ANSWERS[:4], "Don't know"),
            "size": pd.Categorical(levels("S", "M", "L", *["XL"] * is_later)),
        }
    )
    if not is_later:
        frame["size"] = frame["size"].cat.reorder_categories(["S", "M", "L"], ordered=True)
    blanks = rng.random(frame.shape) < (0.15 if is_later else [0.05, 0, 0.05, 0.1, 0, 0, 0.05, 0])
    blanks[-1] = is_later
    return frame.mask(blanks).assign(note="kept")


LATER = customers(1, 400, is_later=True)
FITS = {
    "default": {},
    "standard": {"method": "kmeans", "scale": "standard"},
    "ranks": {"method": "kmeans", "scale": "rank"},
    "weighted": {"column_weights": {"age": 4, "shop": 0.3}},
    "kmodes": {"method": "kmodes"},
    "kprototypes": {"method": "kprototypes", "gamma": 0.7},
    "spherical": {"method": "kmeans", "metric": "cosine", "scale": "standard"},
    "minkowski": {"method": "kmedoids", "metric": "minkowski", "p": 3},
    "gower": {"method": "kmedoids", "metric": "gower"},
    "gower of standard": {"method": "kmedoids", "metric": "gower", "scale": "standard"},
    **{
        metric: {"method": "kmedoids", "metric": metric, "scale": "standard"}
        for metric in ("euclidean", "cityblock", "chebyshev", "correlation", "hamming", "jaccard")
    },
}


@cache
def fitted(name):
    return TableClustering(4, numeric="joined", n_init=1, **FITS[name]).fit(customers(0, 200))


@pytest.mark.parametrize("name", FITS)
def test_blanks_new_levels_and_every_kind_of_column(assigned, name):
    expected = fitted(name).predict(LATER).tolist()
    assert len(set(expected)) > 1
    assert assigned(fitted(name), LATER) == expected


@pytest.mark.parametrize("method", ["kmeans", "kmedoids", "kmodes"])
def test_a_tie_goes_where_predict_puts_it(assigned, method):
    for values in [0.0, 4, 4, 4, 0], [0.0, 0, 0, 4, 4]:  # either centre may be the first
        frame = pd.DataFrame({"x": values})
        model = TableClustering(2, method=method, scale="none", numeric="x").fit(frame)
        later = pd.DataFrame({"x": [2, np.nan, 0, 4]})
        assert assigned(model, later) == model.predict(later).tolist()


@pytest.mark.parametrize("options", [{}, {"scale": "standard"}, {"method": "kmedoids"}])
def test_a_new_level_that_is_as_far_from_every_centre(assigned, options):
    frame = pd.DataFrame({"a": [*"pqrs"] * 7 + [*"ppq"], "b": [*"ttuu"] * 7 + [*"ttt"]})
    model = TableClustering(4, **options).fit(frame)
    later = pd.DataFrame({"a": ["new", None] * 3, "b": [*"ttuu", "new", None]})
    assert assigned(model, later) == model.predict(later).tolist()


def test_users_text_stays_text(assigned):
    frame = pd.DataFrame({name: np.roll(HOSTILE * 3, i) for i, name in enumerate(HOSTILE[:3])})
    frame[[*HOSTILE[3:], "x0", "select"]] = np.arange(21)[:, None] % 7 / 10 + np.arange(6)
    table = ['my "schema"', "q1.final'; --"]
    for options in {}, {"method": "kmodes", "ignore": list(frame)[1:-1]}:
        model = TableClustering(7, **options).fit(frame)
        assert assigned(model, frame, table) == model.labels_.tolist()
        assert model.n_clusters_ == 7


def test_the_database_may_have_given_the_columns_other_types(assigned):
    rng = np.random.default_rng(0)
    euros = rng.integers(100, 300_000, 60) / 100
    typed = pd.DataFrame(
        {
            "price": euros,
            "count": pd.Series(rng.integers(0, 4000, 60)).mask(euros < 400),
            "paid": rng.random(60) < 0.5,
            "till": [Decimal(x) for x in rng.choice(["1.00", "10.00", "2.50"], 60)],
            "day": pd.date_range("2024-01-01", periods=60).date,
        }
    )
    written = typed.assign(
        price=[f"{x:,.2f} €".translate(str.maketrans(",.", ".,")) for x in euros],
        count=[" n/a" if np.isnan(x) else f" {x:,.0f}" for x in typed["count"]],
        paid=np.where(typed.paid, "Yes", "No"),
        till=[f"{float(x):g}" for x in typed.till],
        day=list(map(str, typed.day)),
    )
    model = TableClustering(6, numeric=["price", "count", "day"], categorical="till").fit(written)
    assert assigned(model, written) == assigned(model, typed) == model.labels_.tolist()


@cache
def large(columns, k):
    X = np.random.default_rng(0).normal(size=(k + 10, columns)).round(3)
    frame = pd.DataFrame(X).add_prefix("c")
    return TableClustering(k, scale="standard", n_init=1).fit(frame), frame


@pytest.mark.parametrize(("columns", "k"), [(1010, 2), (2, 130), (1, 1)])
def test_more_columns_and_clusters_than_one_expression_takes(assigned, request, columns, k):
    if "duckdb" in request.node.name:  # which plans slowly, and so is given a lower limit
        columns = min(columns, databases.DUCKDB_DEPTH + 10)
    model, frame = large(columns, k)
    frame = frame.mask(np.arange(frame.size).reshape(frame.shape) % 1010 > 900)  # to fit a page
    assert assigned(model, frame) == model.predict(frame).tolist()


def test_a_model_of_format_1(assigned):
    model = load(Path(__file__).parents[1] / "persistence/fixtures/v1/TableClustering.gpuclust")
    assert assigned(model, MIXED) == model.predict(MIXED).tolist()


def test_what_has_no_query_is_refused(monkeypatch):
    frame = pd.DataFrame({"a": [0.5, 1, 8, 9.5], "A": [1.5, 2, 9, 7]})
    model = TableClustering(2).fit(frame)
    for options, fault in (
        ({"method": "gmm"}, "nearest centre, and gmm does not"),
        ({"linkage": "ward"}, "nearest centre, and agglomerative does not"),
        ({"method": "kmedoids", "metric": "canberra"}, "no SQL for the canberra metric"),
    ):
        with pytest.raises(ValueError, match=fault):
            TableClustering(2, **options).fit(frame).to_sql("t")
    with pytest.raises(ValueError, match="needs the columns' names"):
        TableClustering(2).fit(frame.to_numpy()).to_sql("t")
    for table, dialect, fault in (
        ("t", "oracle", "dialect must be one of duckdb, postgresql, sqlite"),
        ("t", "sqlite", "takes 'a' and 'A' for one column"),
        ("a..b", "postgresql", "no way to write the name ''"),
        (frame, "postgresql", "must be a name"),
    ):
        with pytest.raises(ValueError, match=fault):
            model.to_sql(table, dialect)
    monkeypatch.setattr(query, "_MOST_TERMS", 3)
    with pytest.raises(ValueError, match="would have 4 terms"):
        model.to_sql("t", "postgresql")
