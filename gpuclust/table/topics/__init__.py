"""Topics: the clusters of a column of texts, or of their embeddings."""
