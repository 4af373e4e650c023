"""Single-link and Ward dendrograms of the Old Faithful geyser's eruptions.

The data is R's `faithful` (Azzalini and Bowman, 1990). To get it:
Rscript -e 'write.csv(faithful, "faithful.csv", row.names = FALSE)'
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

from gpuclust import cut_tree, linkage, metrics, plot, read_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", help="a file of each eruption's length and the wait for the next")
parser.add_argument("-o", "--output", default="geyser.png")
options = parser.parse_args()

table = read_table(options.table)
X = (table - table.mean()) / table.std()  # the waits would otherwise outweigh the eruptions

figure = Figure(figsize=(12, 8), layout="constrained")
for method, (left, right) in zip(["single", "ward"], figure.subplots(2, 2), strict=True):
    Z = linkage(X, method)
    labels = cut_tree(Z, n_clusters=2)
    plot.dendrogram(Z, labels, max_leaves=len(X), ax=left)
    left.set_title(f"{method.title()} linkage", loc="left")
    plot.scatter(table, labels, ax=right)
    sizes = " and ".join(str(size) for size in np.bincount(labels))
    print(
        f"{method}: clusters of {sizes} eruptions, "
        f"silhouette {metrics.silhouette_score(X, labels):.3f}, "
        f"cophenetic correlation {metrics.cophenetic_correlation(Z, X):.3f}"
    )
figure.savefig(options.output)
print(f"Wrote {options.output}")
