"""`gpuclust cluster`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpuclust.cli.job import Device, Output, Plot, run
from gpuclust.cli.terminal import plain_messages
from gpuclust.table.options import LINKAGES, METHODS, METRICS, Options


def cluster(
    file: Annotated[Path, Argument(metavar="FILE", help="A CSV, TSV or ARFF file; may be .gz.")],
    k: Annotated[int | None, Option("-k", metavar="N", help="The number of clusters.")] = None,
    height: Annotated[
        float | None, Option(metavar="H", help="Cut the tree at this height, instead of -k.")
    ] = None,
    method: Annotated[str, Option(metavar="M", help=f"{' or '.join(METHODS)}.")] = "auto",
    linkage: Annotated[
        str | None,
        Option(
            metavar="L",
            help=f"{', '.join(LINKAGES)}.",
            show_default="ward; average if the metric is not euclidean",
        ),
    ] = None,
    metric: Annotated[
        str, Option(metavar="D", help=f"{', '.join(METRICS)}. Hamming also uses categories.")
    ] = "euclidean",
    p: Annotated[
        float | None, Option("-p", metavar="P", help="The power for minkowski.", show_default="2")
    ] = None,
    scale: Annotated[
        str | None,
        Option(
            metavar="S",
            help="standard or none. Hamming and jaccard are never scaled.",
            show_default="standard; none for cosine and correlation",
        ),
    ] = None,
    label: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="Known classes to compare with; never clustered on.",
            show_default="an ARFF attribute named class",
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COL", help="Leave a column out; may be repeated.")
    ] = None,
    device: Device = "auto",
    output: Output = None,
    plot: Plot = None,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Cluster the rows of a file on its numeric columns."""
    with plain_messages():
        options = Options(
            n_clusters=k,
            height=height,
            method=method,
            linkage=linkage,
            metric=metric,
            p=p,
            scale=scale,
            label=label,
            ignore=tuple(ignore or ()),
            device=device,
        )
        run(file, options, output, plot, as_json)
