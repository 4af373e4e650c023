"""Group misspelt names of cities by edit distance. Needs the `text` extra."""

import numpy as np

from gpuclust import AgglomerativeClustering, KMedoids

NAMES = np.array([
    "Albuquerque", "Cincinatti", "Reykjavik", "Edinburg", "Ljubljana", "Albequerque", "Cincinnati",
    "Rejkjavik", "Edinburgh", "Lubljana", "Albuquerqe", "Cinncinati", "Reykavik", "Edinbrugh",
    "Ljubliana", "Alberquerque", "Cincinati", "Reykjavík", "Edimburgh", "Ljublana", "Cincinnatti",
    "Cincinnati", "Edinburgh", "Albuquerque", "Cincinnati",
])  # fmt: skip

# A threshold finds how many cities there are: groups stay apart at a mean of 4 edits or more.
tree = AgglomerativeClustering(None, linkage="average", metric="levenshtein", distance_threshold=4)
k = tree.fit(NAMES).n_clusters_

# A medoid is the spelling with the fewest edits to the others of its group, right or wrong.
model = KMedoids(k, metric="levenshtein", init="build").fit(NAMES)
for cluster, medoid in enumerate(model.cluster_centers_):
    print(f"{medoid}: {', '.join(NAMES[(model.labels_ == cluster) & (medoid != NAMES)])}")

new = ["Edinboro", "Sinsinnati"]
for name, cluster in zip(new, model.predict(new), strict=True):
    print(f"{name} -> {model.cluster_centers_[cluster]}")
