"""The shared formulas, wrapped as device functions."""

from gpuclust.kernels import formulas
from gpuclust.kernels.cuda.launch import device_function

accumulate = device_function(formulas.accumulate)
cell = device_function(formulas.cell)
centroid_gap = device_function(formulas.centroid_gap)
lance_williams = device_function(formulas.lance_williams)
merged_size = device_function(formulas.merged_size)
merged_spread = device_function(formulas.merged_spread)
normalise = device_function(formulas.normalise)
precedes = device_function(formulas.precedes)
