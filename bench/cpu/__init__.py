"""Suites for the CPU kernels, beside the fastest peer. Each module has `rows(quick)`."""
