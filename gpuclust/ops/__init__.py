"""The primitives that algorithms are written over, and the choice of back end."""
