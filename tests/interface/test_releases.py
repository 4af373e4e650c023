"""A program or a command line written against a release keeps working."""

import json

import pytest

from tests.interface.snapshot import RELEASES, parameters, snapshot

# A default may give way to a better choice. Each such change is listed: (callable, parameter).
BETTER_DEFAULTS = {
    ("gpuclust.SpectralClustering", "affinity"),
    ("gpuclust.SpectralClustering", "n_neighbors"),
    ("gpuclust.SpectralClustering", "assign_labels"),
    ("gpuclust.TableClustering", "scale"),
    ("gpuclust cluster", "--scale"),
}
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def breaks(old, new, free_defaults=()):
    """What a call that suited the `old` parameters could meet in the `new`."""
    for name, was in old.items():
        if was["kind"].startswith("VAR_"):
            if all(now["kind"] != was["kind"] for now in new.values()):
                yield f"{name} is gone"
        elif name not in new:
            yield f"{name} is gone"
        else:
            yield from changes(name, was, new[name], name in free_defaults)
    for name, now in new.items():
        if name not in old and "default" not in now and not now["kind"].startswith("VAR_"):
            yield f"{name} is new and required"
    before = [name for name in old if old[name]["kind"] in POSITIONAL]
    after = [name for name in new if new[name]["kind"] in POSITIONAL]
    if after[: len(before)] != before:
        yield f"the order was {before}"


def changes(name, was, now, free_default):
    if now["kind"] not in (was["kind"], "POSITIONAL_OR_KEYWORD"):
        yield f"{name} was {was['kind']} and is {now['kind']}"
    if now.get("sets") != was.get("sets"):
        yield f"{name} set {was['sets']} and sets {now['sets']}"
    if "default" in was and "default" not in now:
        yield f"{name} is now required"
    elif "default" in was and now["default"] != was["default"] and not free_default:
        yield f"{name} had the default {was['default']}"


@pytest.mark.parametrize("path", sorted(RELEASES.glob("*.json")), ids=lambda path: path.stem)
def test_every_released_signature_and_flag_is_kept(path):
    released = json.loads(path.read_text())
    current = snapshot()
    assert {"gpuclust.KMeans.fit", "gpuclust cluster"} <= released.keys()
    assert released.keys() - current.keys() == set()
    found = []
    for name, old in released.items():
        free = {parameter for owner, parameter in BETTER_DEFAULTS if owner == name}
        found += [f"{name}: {fault}" for fault in breaks(old, current[name], free)]
    assert found == []


@pytest.mark.parametrize(
    ("new", "fault"),
    [
        (lambda X, k=2, *, seed=0: 0, None),
        (lambda X, k=2, seed=0, more=1, **rest: 0, None),
        (lambda X, k=2: 0, "seed is gone"),
        (lambda X, more=1, k=2, *, seed=0: 0, "the order was"),
        (lambda X, *, k=2, seed=0: 0, "k was POSITIONAL_OR_KEYWORD"),
        (lambda X, k, *, seed=0: 0, "k is now required"),
        (lambda X, k=3, *, seed=0: 0, "k had the default 2"),
        (lambda X, k=2, *, seed=0, more: 0, "more is new and required"),
    ],
)
def test_the_comparison_allows_additions_only(new, fault):
    old = parameters(lambda X, k=2, *, seed=0: 0)
    found = list(breaks(old, parameters(new)))
    assert found[0].startswith(fault) if fault else not found


def test_a_flag_may_not_change_what_it_sets_or_takes():
    old = {"-n": {"kind": "int", "sets": "n"}}
    assert list(breaks(old, {"-n": {"kind": "int", "sets": "neighbors"}}))
    assert list(breaks(old, {"-n": {"kind": "bool", "sets": "n"}}))
