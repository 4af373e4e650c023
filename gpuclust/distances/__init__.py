"""Metrics, and the distances between rows or objects that algorithms ask for."""
