"""Clusters as dense regions, with the rows between them as noise."""
