"""Numba CUDA kernels. Only `launch` imports `numba.cuda`."""
