"""Pickles name a class by its module. This keeps the names of earlier releases importable."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

# For each module that is gone, where the classes that pickles name are now.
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
