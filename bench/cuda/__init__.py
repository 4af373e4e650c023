"""Suites for the CUDA kernels. Each module has `rows(quick)`."""
