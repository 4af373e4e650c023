"""A clustering's summary, for people to read."""

from collections.abc import Iterable
from typing import Any

from rich.table import Table

from gpuclust.cli.terminal import console, printable, say

_MOST_NAMES = 12
_MOST_CLUSTERS = 40


def print_summary(name: str, summary: dict[str, Any]) -> None:
    """Print what was clustered, how, and what came of it."""
    k = summary["n_clusters"]
    say(f"{name}: {summary['rows']:,} rows in {k:,} cluster{'s' * (k > 1)}", style="bold")
    say(f"Columns:  {_some(summary['columns'])}")
    by_reason: dict[str, list[str]] = {}
    for column, reason in summary["left_out"].items():
        by_reason.setdefault(reason, []).append(column)
    for reason, columns in by_reason.items():
        say(f"Left out: {_some(columns)} ({reason})")
    if summary["blanks"]:
        counts = (f"{count:,} in {column}" for column, count in summary["blanks"].items())
        say(f"Blanks:   {_some(counts)} ({summary['blank_rule']})")
    power = "" if summary["p"] is None else f" (p = {summary['p']:g})"
    scale = "standardised" if summary["scale"] == "standard" else "not scaled"
    say(
        f"Method:   {summary['method']}, {summary['linkage']} linkage, "
        f"{summary['metric']} distance{power}, columns {scale}"
    )
    say(f"Device:   {summary['device']}")
    say()
    _print_sizes(summary)
    if label := summary["label"]:
        say()
        say(_agreement(label, summary["rows"]))


def _print_sizes(summary: dict[str, Any]) -> None:
    label, sizes = summary["label"], summary["sizes"]
    table = Table(box=None, pad_edge=False)
    for heading in ("cluster", "rows", "share"):
        table.add_column(heading, justify="right", min_width=len(heading))
    if label:
        table.add_column(f"commonest {printable(label['column'])}", overflow="fold")
    for cluster, size in enumerate(sizes[:_MOST_CLUSTERS]):
        cells = [str(cluster), f"{size:,}", f"{size / summary['rows']:.1%}"]
        if commonest := label and label["commonest"][cluster]:
            cells.append(
                f"{printable(commonest['value'][:60])} ({commonest['rows']:,} of {size:,})"
            )
        table.add_row(*cells)
    console().print(table)
    if rest := sizes[_MOST_CLUSTERS:]:
        say(f"and {len(rest):,} more, with {sum(rest):,} rows in all; --json lists every size")


def _agreement(label: dict[str, Any], rows: int) -> str:
    start = f"Agreement with {label['column']}:"
    if not label["rows"]:
        return f"{start} unknown, as every label is blank"
    scope = f", on the {label['rows']:,} rows that have a label" if label["rows"] < rows else ""
    return f"{start} ARI {label['ari']:.3f}, purity {label['purity']:.3f}{scope}"


def _some(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
