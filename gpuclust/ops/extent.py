"""The size of a table, from which a fit works out its memory on a GPU before it allocates any."""

from collections.abc import Callable
from typing import NamedTuple

BUSY_THREADS = 1 << 14  # give each multiprocessor a block, and the host few results to add
SMALL_ARRAYS = 32 * 512  # bytes, as CuPy's pool rounds each up to 512
_LEAST_TERMS = 4  # of a thread's sum


class Extent(NamedTuple):
    rows: int
    numbers: int  # columns
    itemsize: int
    categories: int = 0  # columns
    levels: int = 0  # of all categories, or the outcomes of counts
    entries: int = 0  # counts that are not 0
    gaps: bool = False  # whether any number may be missing


# The bytes that some work needs on a GPU, beside the table.
Workspace = Callable[[Extent], int]


def shares_of(terms: int, sums: int) -> int:
    """Among how many threads to share the terms of each of some sums."""
    return max(1, min(-(-BUSY_THREADS // sums), terms // _LEAST_TERMS))


def run_length(terms: int, longest: int) -> int:
    """How many of all the terms one thread adds in the data's type, in a first stage."""
    return max(_LEAST_TERMS, min(terms // BUSY_THREADS, longest))
