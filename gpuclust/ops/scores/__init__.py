"""The primitives of scores."""
