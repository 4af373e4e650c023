"""Counts of what fits ask of a GPU. Each module has `figures(driver)`."""
