"""Equal rows of floats on the host, found by hashing."""

import numpy as np


def row_hashes(values: np.ndarray) -> np.ndarray:
    """64 bits for each row. Adding zero makes the two zeros one."""
    bits = (values + 0).view(f"u{values.itemsize}").astype(np.uint64, copy=False)
    bits ^= bits >> np.uint64(32)  # round numbers differ only in their high bits
    return bits @ np.random.default_rng(0).integers(2**64, size=bits.shape[1], dtype=np.uint64)


def first_of_each(keys: np.ndarray) -> np.ndarray:
    """For each key, the position of its first occurrence."""
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[groups]


def first_equal_rows(values: np.ndarray) -> np.ndarray:
    """For each row, the first that equals it. NaN equals NaN."""
    first = first_of_each(row_hashes(values))
    copies = np.flatnonzero(first != np.arange(len(first)))
    ours = values[copies]
    theirs = values[first[copies]]
    collisions = copies[((ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))).any(axis=1)]
    first[collisions] = collisions
    return first
