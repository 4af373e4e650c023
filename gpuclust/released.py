"""What the model files and pickles of earlier releases need: later fields, and old names."""

import sys
from copy import copy
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

# The fields that a class has gained since format 1, each with the value under which an old model
# behaves as it did, which need not be the default. A function derives the value from the other
# fields. An entry serves subclasses too. One that starts or ends with "_" is for fitted models.
ADDED: dict[str, Any] = {
    "AgglomerativeClustering.connectivity": None,
    "AgglomerativeClustering.memory": None,
    # "Class.field": value,
    "Encoding.orders": {},
    "Encoding.points": None,
    "GaussianMixture.verbose_interval": 10,
    "KMeans.algorithm": "lloyd",
    "KMeans.copy_x": True,
    "KMeans.metric": "euclidean",
    "KMeans.swaps": 0,
    "KPrototypes.num_dissim": None,
    "MiniBatchKMeans.compute_labels": True,
    "MiniBatchKMeans.reassignment_ratio": 0.0,
    "MiniBatchKMeans.tol": 0.0,
    "MixedPartitioner._named_order": lambda fields: list(fields["_layout"].categorical),
    "MixedPartitioner.cat_dissim": None,
    "MixedPartitioner.epoch_costs_": lambda fields: [fields["inertia_"]],
    "MixedPartitioner.n_jobs": None,
    "SpectralClustering.coef0": 1,
    "SpectralClustering.degree": 3,
    "SpectralClustering.eigen_solver": None,
    "SpectralClustering.eigen_tol": "auto",
    "SpectralClustering.kernel_params": None,
    "SpectralClustering.n_components": None,
    "SpectralClustering.n_jobs": None,
    "Scaling.factor": 1.0,
    "Scaling.limits": None,
    "Scaling.log": None,
    "TableClustering._baseline": None,
    "TableClustering._subject": None,
    "TableClustering.column_weights": None,
    "TableClustering.columns": None,
    "TableClustering.embed": None,
    "TableClustering.extreme_rows_": None,
    "TableClustering.eps": None,
    "TableClustering.min_samples": None,
    "TableClustering.min_size": None,
    "TableClustering.ordinal": None,
    "TableClustering.text": None,
}

# Pickles name a class by its module. For each module that is gone, where its classes are now.
MOVED: dict[str, dict[str, str]] = {
    "data.gower": {"Gower": "distances.gower.Gower", "Kinds": "distances.gower.Kinds"},
    "data.metric": {"Metric": "distances.metric.Metric"},
    "data.objects": {"Objects": "distances.objects.Objects"},
    "medoids.fitting": {"Centres": "medoids.centres.Centres"},
    "medoids.objects": {"ObjectCentres": "medoids.centres.ObjectCentres"},
    "ops.partition": {},
    "ops.partition.contract": {"Prototypes": "ops.portable.partition.Prototypes"},
    "table.reading": {"read_table": "io.reading.read_table"},
}


class Stored:
    """An estimator or dataclass whose pickles may be older than some of its fields."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(with_added_fields(type(self), state))


def with_added_fields(kind: type, fields: dict[str, Any]) -> dict[str, Any]:
    """The stored fields of an object, and those of `ADDED` that it lacks."""
    owners = {base.__name__ for base in kind.__mro__ if base.__module__.startswith("gpuclust.")}
    fitted = any(name.endswith("_") for name in fields)
    fields = dict(fields)
    for entry, value in ADDED.items():
        owner, name = entry.split(".")
        is_argument = name == name.strip("_")
        if owner in owners and name not in fields and (fitted or is_argument):
            fields[name] = value(fields) if callable(value) else copy(value)
    return fields


def keep_moved_names() -> None:
    """Put a stand-in in the place of each module. It imports a class when asked for it."""
    for old in MOVED:
        stand_in = ModuleType(f"gpuclust.{old}")
        vars(stand_in)["__getattr__"] = partial(_moved, old)
        sys.modules[stand_in.__name__] = stand_in


def _moved(old: str, name: str) -> Any:
    if name not in MOVED[old]:
        raise AttributeError(f"module 'gpuclust.{old}' has no attribute {name!r}")
    module, _, attribute = MOVED[old][name].rpartition(".")
    return getattr(import_module(f"gpuclust.{module}"), attribute)
