"""Races with cuML and cuhc, where they are installed. Both need a real GPU."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from bench.measure import Row, beside, median_seconds

_WARM_UP_ROWS = 10_000


class Rival(NamedTuple):
    package: str
    fit: Callable[[Any, Any], Any]  # of the imported package and a table
    table: Any
    difference: Callable[[Any], float]  # of its result from ours


def race(row: Row, rivals: list[Rival], repeats: int) -> Row:
    """The row of our own time, with the ratio to the fastest rival and a note on each."""
    times = {}
    notes: Row = {}
    for rival in rivals:
        if find_spec(rival.package) is None:
            notes[rival.package] = "is not installed"
            continue
        try:
            times[rival.package], difference = _time(rival, repeats)
        except Exception as error:  # a rival's failure must not cost the rest of the report
            notes[rival.package] = f"failed with {type(error).__name__}: {error}"
        else:
            notes[f"{rival.package} seconds"] = times[rival.package]
            notes[f"{rival.package} differs by"] = difference
    if not times:
        return row | notes
    fastest = min(times, key=times.__getitem__)
    return beside(row, fastest, times[fastest]) | notes


def _time(rival: Rival, repeats: int) -> tuple[float, float]:
    import_module("cupy").get_default_memory_pool().free_all_blocks()  # rivals have their own
    package = import_module(rival.package)
    rival.fit(package, rival.table[:_WARM_UP_ROWS])
    seconds, result = median_seconds(lambda: rival.fit(package, rival.table), repeats)
    return seconds, rival.difference(result)
