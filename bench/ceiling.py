"""What the processor can do at best: the multiply-adds a second of a large BLAS product."""

from functools import cache

import numpy as np

from bench.measure import Row, median_seconds


@cache
def multiply_adds(dtype: str) -> float:
    n = 1536
    a, b, out = np.ones((3, n, n), dtype)
    return n**3 / min(median_seconds(lambda: np.matmul(a, b, out=out), 1)[0] for _ in range(5))


def share(row: Row, textbook: float, dtype: str = "float64") -> Row:
    """The time of the textbook method's multiply-adds at that rate, over ours.

    It exceeds 100% where bounds or an index skip the work.
    """
    return row | {"ceiling": f"{textbook / multiply_adds(dtype) / row['seconds']:,.0%}"}
