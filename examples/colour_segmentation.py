"""Segment an image by colour: k-means on its pixels, with k = 11."""

import argparse

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_sample_image

from gpuclust import KMeans

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("image", nargs="?", help="by default a photograph that scikit-learn ships")
parser.add_argument("-k", type=int, default=11)
parser.add_argument("-o", "--output", default="segments.png")
options = parser.parse_args()

if options.image:
    image = np.asarray(Image.open(options.image).convert("RGB"))
else:
    image = load_sample_image("china.jpg")
pixels = image.reshape(-1, 3).astype(np.float32)
model = KMeans(options.k, random_state=0).fit(pixels)
palette = model.cluster_centers_.round().astype(np.uint8)

shares = np.bincount(model.labels_) / len(pixels)
for cluster in np.argsort(-shares):
    print(f"#{palette[cluster].tobytes().hex()}  {shares[cluster]:5.1%}")

figure = Figure(figsize=(11, 4), layout="constrained")
panels = {"Original": image, f"{len(palette)} colours": palette[model.labels_].reshape(image.shape)}
for ax, (title, picture) in zip(figure.subplots(1, 2), panels.items(), strict=True):
    ax.imshow(picture)
    ax.set_title(title)
    ax.set_axis_off()
figure.savefig(options.output)
print(f"Wrote {options.output}")
