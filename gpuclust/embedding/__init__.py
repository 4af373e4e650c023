"""Clusters of embeddings, in layers from coarse to fine."""
