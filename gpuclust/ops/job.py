"""What `device="auto"` needs to know about a call."""

from typing import NamedTuple

_EUCLIDEAN = ("euclidean", "sqeuclidean", "cosine", "correlation")
_SEARCHES = ("closest pair", "single linkage", "ward linkage", "spectral clustering", "k-means")
_MEANS = ("average linkage", "weighted linkage")  # which search centroids, if the metric is squared


class Job(NamedTuple):
    """A computation on a table."""

    name: str | None  # of the trial that covers its kernels; None if it launches none of ours
    rows: int
    columns: int
    itemsize: int
    work: float = 0  # multiply-adds
    memory: float = 0  # bytes that it needs on a GPU
    metric: str = "euclidean"
    weighted: bool = False  # whether the metric weighs the columns
    suits_cpu: bool = False  # the CPU has a better algorithm, or the work is sequential

    @property
    def inner_itemsize(self) -> int:
        """Of the floats in the inner loop. A Euclidean search filters in float32."""
        searches = self.name in _SEARCHES or (self.name in _MEANS and self.metric != "euclidean")
        filtered = searches and self.metric in _EUCLIDEAN and not self.weighted
        return 4 if filtered else self.itemsize
