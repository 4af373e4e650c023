"""Numba CPU kernels. They release the GIL; `threads` spreads them over the cores."""
