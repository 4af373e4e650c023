"""A fitted table's `predict`, as one SELECT."""
