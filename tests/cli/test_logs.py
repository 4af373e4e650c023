"""One row for each customer, against pandas' groupby."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuclust import TableClustering, read_table
from gpuclust.io import streaming
from gpuclust.io.formats import delimited, parquet
from gpuclust.io.reading import load_table
from gpuclust.table.columns import Columns
from gpuclust.table.logs import aggregate, plan_aggregation
from gpuclust.table.options import Options
from gpuclust.table.roles import judge_columns, log_hint


def purchases(seed=0, n=300):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer_id": [f"C{i:02}" for i in rng.integers(0, 90, n)],
            "amount": rng.lognormal(3, 1, n).round(2),
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 9000, n), "h"),
            "shop": rng.choice(["north", "south", "web"], n),
        }
    )
    return frame.mask(rng.random(frame.shape) < [0, 0.2, 0.2, 0.2])


def by_pandas(frame):
    days = frame.day.dt.normalize()
    groups = frame.assign(ago=(days.max() - days).dt.days).groupby("customer_id")
    return groups.agg(
        rows=("amount", "size"),
        amount_total=("amount", "sum"),
        amount_mean=("amount", "mean"),
        days_since_last_day=("ago", "min"),
        days_since_first_day=("ago", "max"),
        shop=("shop", lambda cells: cells.mode().min()),
    )


def saved(frame, name="log.csv", **options):
    if name.endswith(".parquet"):
        frame.to_parquet(name, index=False)
    else:
        frame.to_csv(name, index=False, **options)
    return load_table(Path(name))


def per(log, key="customer_id", plan=None, **options):
    plan = plan or plan_aggregation(log, key, Options(**options))[0]
    return aggregate(log, plan).table.values.set_index(plan["key"])


def same(found, expected):
    assert found.index.tolist() == expected.index.tolist()
    assert list(found.columns) == list(expected.columns)
    for name, cells in expected.items():
        if found[name].dtype.kind in "if":
            np.testing.assert_allclose(found[name], cells, rtol=1e-14)
        else:
            words = (own.astype(object).fillna("").tolist() for own in (found[name], cells))
            assert next(words) == next(words)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("seed", "name"), [(0, "log.csv"), (1, "log.parquet")])
def test_any_order_of_rows_gives_what_pandas_gives(seed, name):
    frame = purchases(seed)
    same(per(saved(frame.sample(frac=1, random_state=seed), name)), by_pandas(frame))


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%B %d, %Y"])
def test_written_dates_and_amounts(form):
    frame = purchases()
    written = frame.assign(amount=frame.amount.map("${:.2f}".format, na_action="ignore"))
    same(per(saved(written, date_format=form)), by_pandas(frame))


def test_a_later_log_is_read_as_the_first_was():
    frame = purchases()
    plan, _ = plan_aggregation(saved(frame, date_format="%m/%d/%y"), "customer_id", Options())
    later = frame[frame.day.dt.day <= 12]
    log = saved(later.iloc[:, ::-1], date_format="%m/%d/%y")
    with pytest.raises(ValueError, match=r"at line \d+, .* whether the day or the month comes"):
        per(log)
    same(per(log, plan=plan), by_pandas(later))
    for one in later[:1], frame[frame.day.isna() & frame.shop.isna()][:1]:
        same(per(saved(one, "one.parquet"), plan=plan), by_pandas(one))
    with pytest.raises(ValueError, match="lacks columns that were aggregated: 'amount'"):
        per(saved(frame.drop(columns="amount")), plan=plan)


def test_names_stay_text_and_never_collide():
    names = {"customer_id": 'a"; DROP TABLE t; --', "amount": "it's", "shop": "rows"}
    found = per(saved(purchases().rename(columns=names)), names["customer_id"])
    ours = {"rows": "rows_2", "amount_total": "it's_total", "amount_mean": "it's_mean"}
    same(found, by_pandas(purchases()).rename(columns=ours | {"shop": "rows"}))


@pytest.mark.parametrize("keys", [[2**60, 2**60 + 1], [9, 10], ["007", "7"], ["1.1", "1.10"]])
def test_keys_keep_every_digit_and_blank_ones_are_counted(keys):
    log = saved(pd.DataFrame({"card": [*map(str, keys), "", str(keys[0])], "x": 1}))
    with pytest.warns(UserWarning, match="rows with a blank 'card' are left out: 1"):
        assert list(per(log, "CARD").rows.items()) == [(keys[0], 2), (keys[1], 1)]


def test_a_key_that_is_always_blank_is_refused():
    with pytest.raises(ValueError, match="'card' is blank in every row"):
        per(saved(pd.DataFrame({"card": None, "x": [1, 2, 3]})), "card")


def test_options_name_the_logs_columns_or_those_that_are_made():
    log = saved(purchases().assign(till=np.arange(300) % 5))
    given = Options(ignore=["DAY", "rows"], categorical="till", describe="amount")
    plan, options = plan_aggregation(log, "customer_id", given)
    assert list(per(log, plan=plan)) == ["rows", "amount_total", "amount_mean", "shop", "till"]
    assert (options.ignore, options.categorical) == (["rows"], ["till"])
    assert options.describe == ["amount_total", "amount_mean"]


def hinted(X):
    table = Columns(X)
    return list(log_hint(table, judge_columns(table, Options()), Options()))


def test_a_log_is_told_from_a_table_of_customers():
    frame = purchases()
    assert hinted(frame) == ["customer_id"]
    assert hinted(frame.drop(columns="customer_id").assign(truckId=np.arange(300) // 2)) == [
        "truckId"
    ]
    assert hinted(frame.drop(columns="day")) == []
    customers = frame.drop_duplicates("customer_id")
    assert hinted(customers.assign(shop_id=np.arange(len(customers)) % 12)) == []
    with pytest.raises(ValueError, match=r"no column is left.*--per 'customer_id'"):
        TableClustering().fit(frame[["day"]].assign(customer_id=np.arange(300) // 2))


@pytest.mark.parametrize("is_streamed", [False, True])
def test_from_a_log_to_customers_and_on_to_a_later_log(gpuclust, monkeypatch, is_streamed):
    if is_streamed:
        monkeypatch.setattr(streaming, "_LARGE_BYTES", 0)
        monkeypatch.setattr(streaming, "_COPY_BYTES", 4000)
        monkeypatch.setattr(delimited, "_BATCH_CELLS", 400)
        monkeypatch.setattr(parquet, "_PIECE_CELLS", 400)
    frame = purchases()
    frame.to_csv("log.csv", index=False)
    assert "--per 'customer_id'" in gpuclust("cluster", "log.csv", "-k", 2).stderr
    options = "--per", "customer_id", "-k", 3, "--save", "model", "-o", "out.xlsx", "--json"
    result = gpuclust("cluster", "log.csv", *options)
    assert "looks like a log" not in result.stderr
    summary = json.loads(result.stdout)
    assert summary["per"]["last_dates"] == {"day": str(frame.day.max().date())}
    assert summary["columns"]["customer_id"]["role"] == "left out"
    fitted = read_table("out.xlsx").set_index("customer_id")
    same(fitted.drop(columns="cluster"), by_pandas(frame))

    fitted.drop(columns="cluster").to_csv("customers.csv")
    for name in "log.csv", "customers.csv":
        gpuclust("predict", "model", name, "-o", "again.csv")
        assert read_table("again.csv").set_index("customer_id").cluster.equals(fitted.cluster)


def test_the_public_log(data_dir):
    path = data_dir / "business/transactions.csv.gz"
    table = load_table(path)
    assert hinted(table) == ["customer_id"]
    frame = pd.read_csv(path).set_axis(["customer_id", "day", "amount"], axis="columns")
    frame = frame.assign(day=pd.to_datetime(frame.day, format="%d-%b-%y"), shop="web")
    np.testing.assert_allclose(per(table), by_pandas(frame).drop(columns="shop"), rtol=1e-14)


def test_weights_orders_and_chosen_columns_name_the_logs_own(gpuclust):
    frame = purchases()
    number = frame.customer_id.str[1:].astype(int)
    frame = frame.assign(w=1 + number % 4, stars=1 + number % 3, left=number % 2)
    frame.to_csv("log.csv", index=False)
    options = "--weight w --ordinal stars=3,2,1 --label left --column-weight amount=2 --columns "
    options += "amount --columns stars --describe day -k 2 -o fit.csv --save model --json"
    summary = json.loads(
        gpuclust("cluster", "log.csv", "--per", "customer_id", *options.split()).stdout
    )
    roles = {name: column["role"] for name, column in summary["columns"].items()}
    assert [n for n in roles if roles[n] == "numeric"] == ["amount_total", "amount_mean", "stars"]
    assert {"weight 2, as asked"} == {
        summary["treatment"][f"amount_{n}"][-1] for n in ("total", "mean")
    }
    fit = pd.read_csv("fit.csv")
    weights = frame.groupby("customer_id").w.first().to_numpy()
    shares = np.bincount(fit.cluster, weights) / weights.sum()
    np.testing.assert_allclose([own["share"] for own in summary["segments"]], shares)

    for later in frame[["customer_id", "amount", "stars"]], fit.drop(columns=["left", "cluster"]):
        later.to_csv("later.csv", index=False)
        gpuclust("predict", "model", "later.csv", "-o", "placed.csv")
        assert pd.read_csv("placed.csv").cluster.equals(fit.cluster)
    frame.drop(columns="amount").to_csv("later.csv", index=False)
    assert "amount" in gpuclust("predict", "model", "later.csv", "-o", "x.csv", status=2).output


def test_a_sampled_log_is_not_clustered_on_its_weights():
    log = saved(purchases().assign(sample_weight=np.linspace(1, 9, 300)))
    assert list(per(log)) == list(by_pandas(purchases()))
    with pytest.raises(ValueError, match="sample_weight and ignore"):
        per(log, weight="amount", ignore="amount")


def test_the_names_of_segments_spell_out_the_columns_that_are_made():
    name = "days_since_first_transaction_date"
    model = TableClustering(2).fit(pd.DataFrame({name: [1.5, 2.5, 3.5, 90.5, 91.5]}))
    assert [own["name"] for own in model.summary_["segments"]] == [f"low {name}", f"high {name}"]
