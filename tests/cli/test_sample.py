import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.table.customers import customers

FRAME = customers()[0].dropna()


@pytest.fixture(autouse=True)
def file(gpuclust):
    FRAME.to_csv("in.csv", index=False)


def test_the_chosen_rows_and_their_weights_give_the_reported_estimates(gpuclust):
    summary = json.loads(gpuclust("sample", "in.csv", "-n", 60, "-o", "out.csv", "--json").stdout)
    source, *chosen = (Path(name).read_text().splitlines() for name in ("in.csv", "out.csv"))
    assert {line.rpartition(",")[0] for line in chosen[0]} <= set(source)
    sample = pd.read_csv("out.csv")
    assert sample.customer.nunique() == len(sample) == 60
    lines = {(line["column"], line["level"]): line for line in summary["balance"]}
    assert lines["spend", None]["estimate"] == pytest.approx(sample.spend @ sample.sample_weight)
    assert lines["plan", "yearly"]["total"] == (FRAME.plan == "yearly").sum()
    assert "customer" not in {column for column, _ in lines}

    rng, spend = np.random.default_rng(0), FRAME.spend.to_numpy()
    totals = [rng.choice(spend, 60, replace=False).mean() * len(spend) for _ in range(2000)]
    assert lines["spend", None]["random"] == pytest.approx(np.std(totals), rel=0.06)


def test_a_seed_repeats_a_sample(gpuclust):
    for name, seed in (("a.csv", 1), ("b.csv", 1), ("c.csv", 2)):
        shown = gpuclust("sample", "in.csv", "-n", 30, "-o", name, "--seed", seed).stdout
    assert Path("a.csv").read_text() == Path("b.csv").read_text() != Path("c.csv").read_text()
    for expected in ("30 of 292 rows", "cube, seed 2", "estimate", "plan = "):
        assert expected in shown


def test_strata_get_their_shares(gpuclust):
    gpuclust("sample", "in.csv", "-n", 73, "-o", "out.csv", "--strata", "plan")
    gaps = pd.read_csv("out.csv").plan.value_counts() - FRAME.plan.value_counts() / 4
    assert (gaps.abs() < 1).all()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-n 0 -o out.csv", "-n must be from 1 to the 292 rows"),
        ("-n 5 -o in.csv", "is the input"),
        ("-n 5 -o out.csv --sampler dice", "sampler must be one of"),
        ("-n 5 -o out.csv --strata pln", "did you mean 'plan'"),
    ],
)
def test_a_mistake_gives_its_cause(gpuclust, flags, message):
    assert message in gpuclust("sample", "in.csv", *flags.split(), status=2).stderr
    assert not Path("out.csv").exists()
