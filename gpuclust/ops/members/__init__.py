"""Distances between clusters, recomputed from their points."""
