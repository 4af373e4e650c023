"""Medoids of objects, whose distances are computed on the host and searched on any device."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuclust.data.memory import require_memory
from gpuclust.distances.objects import Objects
from gpuclust.medoids.arguments import search_cells
from gpuclust.medoids.fasterpam import Solution
from gpuclust.medoids.methods import Plan, find_medoids
from gpuclust.ops.choice import back_end
from gpuclust.ops.contract import Ops
from gpuclust.ops.records import Array, Neighbours
from gpuclust.progress import progress_bar


@dataclass(frozen=True)
class ObjectCentres:
    """What `Centres` is for rows."""

    indices: np.ndarray
    medoids: Objects
    layout = None  # objects have no columns

    def keep(self, chosen: np.ndarray) -> "ObjectCentres":
        return replace(
            self, indices=self.indices[chosen], medoids=self.medoids.take(np.flatnonzero(chosen))
        )

    def following(self, objects: Any, indices: Any) -> "ObjectCentres":
        medoids = self.medoids.read(objects, "cluster_centers_")
        return ObjectCentres(np.arange(len(medoids)), medoids)

    def read(self, X: Any, owner: str) -> Objects:
        return self.medoids.read(X)

    def nearest(self, objects: Objects, device: str) -> Neighbours:
        return objects.nearest(self.medoids)

    def distances(self, objects: Objects, device: str) -> np.ndarray:
        return objects.to(self.medoids)


@dataclass
class ObjectDistances:
    objects: Objects
    ops: Ops

    def matrix(self, rows: np.ndarray) -> Array:
        return self.ops.upload(self.objects.take(rows).square().array)

    def nearest(self, medoids: np.ndarray) -> Neighbours:
        return self.objects.nearest(self.objects.take(medoids))


def fit_objects(
    objects: Objects,
    weights: np.ndarray,
    plan: Plan,
    rng: np.random.Generator,
    max_memory: float | None,
    device: str,
    verbose: bool,
) -> tuple[ObjectCentres, Solution, str]:
    """Also says where the search ran."""
    size = plan.sample_size or int(np.count_nonzero(weights))
    title = f"K-medoids of {len(objects):,} objects"
    way_out = 'Use method="clara".'
    if plan.sample_size:
        way_out = "Use a smaller sample_size."
    with back_end(objects.array, device) as ops:
        needed = 8 * (size * size + search_cells(size, plan.k))
        require_memory(needed, ops.free_memory(), title, way_out, max_memory)
        with progress_bar(title, plan.n_samplings * plan.n_init, verbose) as advance:
            solution = find_medoids(ObjectDistances(objects, ops), weights, plan, rng, advance)
    return ObjectCentres(solution.medoids, objects.take(solution.medoids)), solution, ops.name
