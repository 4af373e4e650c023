"""Edit one field of a model file at a time, and see what becomes of its model.

python -m tests.persistence.edits [SHARE] [NAME ...]

It prints each edit before it tries it, so that the last line names the cause of a crash.
"""

import io
import json
import random
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np

from gpuclust import load
from tests.persistence.cases import answers, cases
from tests.persistence.write_fixtures import stored_file


def edited_arrays(array):
    for axis, length in enumerate(array.shape):
        if length:
            yield f"axis {axis} shorter", np.delete(array, -1, axis)
            yield f"axis {axis} longer", np.concatenate([array] * 50, axis)
            yield f"axis {axis} empty", array.take([], axis)
        else:
            yield f"axis {axis} filled", np.ones([n or 2 for n in array.shape], array.dtype)
    yield "one more axis", array[None]
    yield "flat", array.ravel()
    yield "column-major", np.asfortranarray(array)
    yield "text", array.astype(str)
    if array.dtype.kind in "if":
        for dtype in ("int8", "int64", "float16", "float32", "float64"):
            yield dtype, np.nan_to_num(array, posinf=0, neginf=0).clip(-99, 99).astype(dtype)
        extremes = [10**9, -(10**9), 0] + [np.nan, np.inf, 1e300] * (array.dtype.kind == "f")
        for value in extremes:
            yield f"all {value}", np.full_like(array, np.array(value).astype(array.dtype))


def edited_values(value):
    yield from (None, "x", [])
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield from (value + 1, value - 1, 10**9, -(10**9), 0.5)
    elif isinstance(value, list) and value:
        yield from (value[:-1], value + value[-1:], value[::-1])
    elif isinstance(value, str):
        yield from ("gower", "minkowski", "diag", "matrix")


def places(node, path=()):
    """Each container of the document with each of its keys, but only the start of a long list."""
    keys = list(node) if isinstance(node, dict) else range(min(len(node), 2))
    for key in keys:
        if key not in ("type", "fields", "number"):
            yield node, key, (*path, key)
        reports = key in ("summary_", "profile_", "columns_", "balance_", "estimator")
        if isinstance(node[key], dict | list) and not reports:
            yield from places(node[key], (*path, key) if key != "fields" else path)


def edited_files(name):
    """Pairs of a description and the members of an archive."""
    with zipfile.ZipFile(stored_file(name)) as stored:
        members = {member: stored.read(member) for member in stored.namelist()}
    document = json.loads(members["model.json"])
    for node, key, path in places(document["model"]):
        value, where = node[key], ".".join(map(str, path))
        for other in edited_values(value):
            node[key] = other
            yield f"{where} = {other!s:.30}", members | {"model.json": json.dumps(document)}
        node[key] = value
        if isinstance(value, dict) and value.get("type") == "array":
            member = f"arrays/{value['number']}.npy"
            for edit, array in edited_arrays(np.load(io.BytesIO(members[member]))):
                np.save(data := io.BytesIO(), array)
                yield f"{where}: {edit}", members | {member: data.getvalue()}


def write_archive(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in members.items():
            archive.writestr(member, data)


def outcome(path, X):
    try:
        model = load(path)
    except (ValueError, MemoryError):
        return "refused by load"
    try:
        found = answers(model, X)
        if hasattr(model, "partial_fit"):
            model.partial_fit(X)
    except (ValueError, MemoryError):
        return "refused in use"
    except Exception as error:
        return f"FAULT {error!r:.100}"
    wild = [name for name, answer in found.items() if name != "labels_" and np.isnan(answer).any()]
    return f"FAULT NaN from {wild}" if wild else "followed"


def main(share="1", *names):
    warnings.simplefilter("ignore")
    rng, tables = random.Random(0), cases()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.gpuclust")
        for name in names or tables:
            for edit, members in edited_files(name):
                if rng.random() < float(share):
                    write_archive(path, members)
                    print(name, edit, end=" -> ", flush=True)
                    print(outcome(path, tables[name][1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
