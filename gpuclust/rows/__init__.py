"""One kind of rows, in blocks: a single one in memory, or many on the host or on Dask."""
