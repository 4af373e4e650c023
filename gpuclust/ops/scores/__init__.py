"""The primitive of the silhouette: mean distances to a row's own cluster and to the nearest."""
