"""The primitives of scores: mean distances to clusters, and scatter about their centres."""
