"""`gpuclust cluster`."""

import re
from typing import Annotated

from gpuclust.cli import flags
from gpuclust.cli.flags import Names, option
from gpuclust.cli.input import Input
from gpuclust.cli.job import Outputs, run
from gpuclust.cli.terminal import plain_messages
from gpuclust.table.methods import METHODS, methods_taking
from gpuclust.table.options import COVARIANCES, LINKAGES, METRICS, Options

_OWN = "Options of one method"
_K = option("Method", "N", "How many clusters: a number, auto (2 to 10), or a range: 5-20.", "-k")
_METHOD = option("Method", "M", f"auto, {', '.join(METHODS)}.")
_SCALE = option("Method", "S", "standard, rank (against skew) or none.", default="standard")
_SAMPLE = option("Method", "N", "Fit to a balanced sample of N rows, then label all of them.")
_STARTS = option("Method", "N", "Keep the best of N random starts.", default="10")
_LABEL = option("Columns", "COL", "Known classes to compare with.", default="ARFF's class")
_DESCRIBE = option("Columns", "COL", "Profile, but do not cluster on; may be repeated.")
_PER = option("Columns", "COL", "Turn a log into one row for each value of this column.")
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
_NEIGHBORS = option(_OWN, "N", "spectral: the neighbours of each row.", default="10 to 30")


def cluster(
    file: flags.File,
    k: Annotated[str, _K] = "auto",
    method: Annotated[str, _METHOD] = "auto",
    scale: Annotated[str | None, _SCALE] = None,
    sample: Annotated[int | None, _SAMPLE] = None,
    starts: Annotated[int | None, _STARTS] = None,
    seed: flags.Seed = 0,
    device: flags.Device = "auto",
    label: Annotated[str | None, _LABEL] = None,
    describe: Annotated[Names, _DESCRIBE] = None,
    categorical: flags.Categorical = None,
    numeric: flags.Numeric = None,
    ignore: flags.Ignore = None,
    per: Annotated[str | None, _PER] = None,
    output: flags.Output = None,
    plot: flags.Plot = None,
    report: flags.Report = None,
    save: flags.Save = None,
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
            n_init=starts,
            scale=scale,
            sample_size=sample,
            label=label,
            describe=describe,
            categorical=categorical,
            numeric=numeric,
            ignore=ignore,
            random_state=seed,
            device=device,
            flags=True,
        )
        run(
            Input(file, encoding, sheet, header, decimal, skip_line, scheduler),
            options,
            Outputs(output, plot, report, save, as_json),
            per,
        )


def _cluster_count(text: str) -> int | range | str:
    """Any other word is passed on, to be accepted or refused with the other options."""
    if ends := re.fullmatch(r"(\d{1,9})(?:-|\.\.)(\d{1,9})", text):
        return range(int(ends[1]), int(ends[2]) + 1)
    return int(text) if re.fullmatch(r"-?\d{1,18}", text) else text
