"""Choosing rows that stand for a whole table."""

from gpuclust.sampling.cube import cube_sample
from gpuclust.sampling.probabilities import inclusion_probabilities
from gpuclust.sampling.rows import sample_rows

__all__ = ["cube_sample", "inclusion_probabilities", "sample_rows"]
