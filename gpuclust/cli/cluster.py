"""`gpuclust cluster`."""

import csv
import re
from collections.abc import Hashable
from typing import Annotated

from gpuclust.cli import flags, sql
from gpuclust.cli.flags import Names, option
from gpuclust.cli.input import Input
from gpuclust.cli.job import Outputs, run
from gpuclust.cli.terminal import plain_messages
from gpuclust.table.methods import METHODS, methods_taking
from gpuclust.table.options import COVARIANCES, LINKAGES, METRICS, SAMPLE_WEIGHT, Options

_OWN = "Options of one method"
_K = option("Method", "N", "How many clusters: a number, auto (2 to 10), or a range: 5-20.", "-k")
_METHOD = option("Method", "M", f"auto, {', '.join(METHODS)}.")
_SCALE = option(
    "Method", "S", "auto evens out skew, wild cells and repeats; standard, rank or none."
)
_MIN_SIZE = option("Method", "N", "The fewest rows in a cluster, or their share: 5%.", default="1%")
_SAMPLE = option("Method", "N", "Fit to a balanced sample of N rows, then label all of them.")
_STARTS = option("Method", "N", "Keep the best of N random starts.", default="10 to 30")
_LABEL = option("Columns", "COL", "Known classes to compare with.", default="ARFF's class")
_DESCRIBE = option("Columns", "COL", "Profile, but do not cluster on; may be repeated.")
_PER = option("Columns", "COL", "Turn a log into one row for each value of this column.")
_COLUMNS = option("Columns", "PATTERN", "Cluster on these alone, such as 'Q*'; may be repeated.")
_ORDINAL = option("Columns", "COL", "Count by rank; COL=low,mid,high gives the order.")
_COLUMN_WEIGHT = option("Columns", "COL=W", "Count a column W times; may be repeated.")
_WEIGHT = option("Columns", "COL", "Holds the rows' weights.", default=SAMPLE_WEIGHT)
_TEXT = option("Columns", "COL", "Find the topics of these texts; may be repeated.")
_EMBED = option(
    "Method",
    "MODEL",
    "Embeds texts: its name on Hugging Face, or a folder.",
    default="TF-IDF",
)
*_OTHERS, _LAST = methods_taking("metric")
_METRIC = option(
    _OWN,
    "D",
    f"{', '.join(_OTHERS)} and {_LAST}: {', '.join(METRICS)}. --method kmeans: cosine.",
    default="euclidean; gower with categories",
)
_LINKAGE = option(
    _OWN, "L", f"agglomerative: {', '.join(LINKAGES)}.", default="ward; average unless euclidean"
)
_HEIGHT = option(_OWN, "H", "agglomerative and divisive: cut the tree here, instead of -k.")
_VARIANT = option(
    _OWN,
    "V",
    " ".join(f"{m}: {', '.join(METHODS[m].variants)}." for m in methods_taking("variant")),
)
_GAMMA = option(_OWN, "G", "kprototypes: the cost of a differing category.", default="0.5")
_COVARIANCE = option(
    _OWN, "C", f"gmm, bayesian-gmm: {', '.join(COVARIANCES)}.", default="full; diag with categories"
)
_NEIGHBORS = option(
    _OWN, "N", "spectral and embedding: the neighbours of each row.", default="from the data"
)
_EPS = option(_OWN, "E", "dbscan: the radius, after scaling.", default="makes 90% core rows")
_MIN_SAMPLES = option(
    _OWN, "N", "hdbscan and dbscan: the rows that make a place dense.", default="log2 of the rows"
)


def cluster(
    file: flags.File,
    k: Annotated[str, _K] = "auto",
    method: Annotated[str, _METHOD] = "auto",
    scale: Annotated[str, _SCALE] = "auto",
    min_size: Annotated[str | None, _MIN_SIZE] = None,
    sample: Annotated[int | None, _SAMPLE] = None,
    starts: Annotated[int | None, _STARTS] = None,
    embed: Annotated[str | None, _EMBED] = None,
    seed: flags.Seed = 0,
    device: flags.Device = "auto",
    text: Annotated[Names, _TEXT] = None,
    label: Annotated[str | None, _LABEL] = None,
    describe: Annotated[Names, _DESCRIBE] = None,
    categorical: flags.Categorical = None,
    numeric: flags.Numeric = None,
    ignore: flags.Ignore = None,
    per: Annotated[str | None, _PER] = None,
    columns: Annotated[Names, _COLUMNS] = None,
    ordinal: Annotated[Names, _ORDINAL] = None,
    column_weight: Annotated[Names, _COLUMN_WEIGHT] = None,
    weight: Annotated[str | None, _WEIGHT] = None,
    output: flags.Output = None,
    plot: flags.Plot = None,
    report: flags.Report = None,
    save: flags.Save = None,
    sql_path: sql.File = None,
    sql_table: sql.Table = None,
    sql_dialect: sql.Engine = None,
    as_json: flags.AsJson = False,
    encoding: flags.Encoding = "utf-8",
    sheet: flags.Sheet = None,
    header: flags.Header = None,
    decimal: flags.Decimal = None,
    skip_line: flags.SkipLine = None,
    scheduler: flags.Scheduler = None,
    metric: Annotated[str | None, _METRIC] = None,
    p: Annotated[float | None, option(_OWN, "P", "minkowski's power.", "-p", default="2")] = None,
    linkage: Annotated[str | None, _LINKAGE] = None,
    height: Annotated[float | None, _HEIGHT] = None,
    variant: Annotated[str | None, _VARIANT] = None,
    gamma: Annotated[float | None, _GAMMA] = None,
    covariance: Annotated[str | None, _COVARIANCE] = None,
    neighbors: Annotated[int | None, _NEIGHBORS] = None,
    eps: Annotated[float | None, _EPS] = None,
    min_samples: Annotated[int | None, _MIN_SAMPLES] = None,
) -> None:
    """Cluster the rows of a file, and say what sets each cluster apart."""
    with plain_messages():
        options = Options(
            n_clusters=_cluster_count(k),
            method=method,
            metric=metric,
            p=p,
            linkage=linkage,
            height=height,
            variant=variant,
            gamma=gamma,
            covariance_type=covariance,
            n_neighbors=neighbors,
            eps=eps,
            min_samples=min_samples,
            n_init=starts,
            scale=scale,
            sample_size=sample,
            label=label,
            describe=describe,
            categorical=categorical,
            numeric=numeric,
            ignore=ignore,
            columns=columns,
            ordinal=_orders(ordinal) if ordinal else None,
            column_weights=dict(map(_column_weight, column_weight)) if column_weight else None,
            weight=weight,
            text=text or None,
            embed=embed,
            min_size=None if min_size is None else _size(min_size),
            random_state=seed,
            device=device,
            flags=True,
        )
        run(
            Input(file, encoding, sheet, header, decimal, skip_line, scheduler),
            options,
            Outputs(
                output,
                plot,
                report,
                save,
                as_json,
                sql.output(sql_path, sql_table, sql_dialect, file),
            ),
            per,
        )


def _orders(texts: list[str]) -> dict[str, list[str] | None]:
    """Levels are written as a line of CSV, so that one with a comma can be quoted."""
    parts = (text.partition("=") for text in texts)
    return {name: next(csv.reader([levels])) or None for name, _, levels in parts}


def _column_weight(text: str) -> tuple[Hashable, float]:
    if not (parts := re.fullmatch(r"(.+)=(\d+\.?\d*|\.\d+)", text)):
        raise ValueError(f"--column-weight takes a column and a weight, as in age=2, not {text!r}")
    return parts[1], float(parts[2])


def _size(text: str) -> float:
    if not (parts := re.fullmatch(r"(\d{1,18}|\d*\.\d+)(%?)", text)):
        raise ValueError(f"--min-size must be a number of rows or a share such as 5%, not {text!r}")
    if parts[2] and float(parts[1]) >= 100:
        raise ValueError(f"--min-size must be below 100%, not {text}")
    return int(text) if text.isdecimal() else float(parts[1]) / (100 if parts[2] else 1)


def _cluster_count(text: str) -> int | range | str:
    """Any other word is passed on, to be accepted or refused with the other options."""
    if ends := re.fullmatch(r"(\d{1,9})(?:-|\.\.)(\d{1,9})", text):
        return range(int(ends[1]), int(ends[2]) + 1)
    return int(text) if re.fullmatch(r"-?\d{1,18}", text) else text
