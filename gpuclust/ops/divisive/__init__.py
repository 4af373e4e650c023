"""The primitives of divisive hierarchies."""
