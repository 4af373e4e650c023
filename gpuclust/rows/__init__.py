"""Rows that are never all in one place: streamed from the host, or kept on Dask's workers."""
