"""The classes that a model file may name.

A name is part of the format and never changes. Its class may move or be renamed.
"""

from importlib import import_module
from typing import Any

import gpuclust

VERSION = 2  # `released.ADDED` has the fields that version 1 lacks

ESTIMATORS = gpuclust._ESTIMATORS  # all the public ones, each with its module

# The dataclasses and named tuples that fitted estimators hold.
RECORDS = {
    "Baseline": "table.drift.Baseline",
    "BernoulliLaw": "mixture.laws.Bernoulli",
    "Centres": "medoids.centres.Centres",
    "Components": "mixture.family.Components",
    "Decisions": "hierarchy.division.Decisions",
    "Encoding": "table.features.Encoding",
    "ExponentialLaw": "mixture.laws.Exponential",
    "FlatClusters": "density.condensed.FlatClusters",
    "FittedShares": "table.drift.FittedShares",
    "GaussianFamily": "mixture.covariances.Gaussians",
    "GaussianLaw": "mixture.laws.Gaussian",
    "Gower": "distances.gower.Gower",
    "GowerKinds": "distances.gower.Kinds",
    "IndependentFamily": "mixture.independent.Independent",
    "KnownRows": "density.known.KnownRows",
    "Landmarks": "table.prediction.Landmarks",
    "Layout": "data.mixed.Layout",
    "Mahalanobis": "distances.mahalanobis.Mahalanobis",
    "Metric": "distances.metric.Metric",
    "ObjectCentres": "medoids.centres.ObjectCentres",
    "Objects": "distances.objects.Objects",
    "PoissonLaw": "mixture.laws.Poisson",
    "PretrainedModel": "table.topics.pretrained.PretrainedModel",
    "Profile": "table.profile.Profile",
    "Prototypes": "ops.portable.partition.Prototypes",
    "Scaling": "table.features.Scaling",
    "Source": "data.arrays.Source",
    "Subject": "table.topics.reading.Subject",
    "TermVectors": "table.topics.tfidf.TermVectors",
}


def name_of(kind: type) -> str | None:
    home = f"{kind.__module__}.{kind.__qualname__}"
    if home == f"gpuclust.{ESTIMATORS.get(kind.__name__)}.{kind.__name__}":
        return kind.__name__
    return next((name for name, own in RECORDS.items() if f"gpuclust.{own}" == home), None)


def class_of(name: str) -> Any:
    if name in ESTIMATORS:
        return getattr(gpuclust, name)
    module, _, attribute = RECORDS[name].rpartition(".")
    return getattr(import_module(f"gpuclust.{module}"), attribute)
