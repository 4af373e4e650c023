"""The primitive of k-medoids: the best swap for each of a batch of candidates."""
