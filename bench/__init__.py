"""Benchmarks: `python -m bench`. The whole check of a GPU: `python -m bench.gpu_check`."""
