"""Scores of a clustering."""

from gpuclust.metrics.agreement import purity

__all__ = ["purity"]
