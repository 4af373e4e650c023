"""The container: a zip archive of model.json and arrays/N.npy, checked before it is read."""

import json
import math
import os
import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from gpuclust.data.memory import require_memory
from gpuclust.ops.host import free_host_memory
from gpuclust.persistence.scalars import ARRAY_KINDS

MOST_JSON = 128 * 2**20
_DOCUMENT = "model.json"
_MEMORY_A_JSON_BYTE = 30


class OversizedError(ValueError):
    pass


def write_archive(file: BinaryIO, document: dict[str, Any], arrays: list[np.ndarray]) -> None:
    """Members carry no date, so that equal models give equal files."""
    text = json.dumps(document, allow_nan=False).encode()
    _check_json_size(len(text))
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for number, array in enumerate(arrays):
            member = zipfile.ZipInfo(f"arrays/{number}.npy")
            member.file_size = array.nbytes  # which decides on 64-bit sizes
            with archive.open(member, "w") as stream:
                npy.write_array(stream, array, version=(1, 0), allow_pickle=False)
    file.flush()
    os.fsync(file.fileno())


class Archive:
    """Raises whatever zipfile, json and NumPy raise of a damaged file."""

    def __init__(self, file: BinaryIO) -> None:
        self._zip = zipfile.ZipFile(file)
        self._unread = {member.filename: member for member in self._zip.infolist()}
        text = self._unread[_DOCUMENT].file_size
        _check_json_size(text)
        require_room(_MEMORY_A_JSON_BYTE * text + sum(m.file_size for m in self._unread.values()))

    def document(self) -> Any:
        member = self._unread.pop(_DOCUMENT)
        with self._zip.open(member) as stream:
            return json.loads(stream.read(member.file_size))

    def take_array(self, number: int) -> np.ndarray:
        """Each array once, so that the sizes that were checked bound the memory."""
        member = self._unread.pop(f"arrays/{number:d}.npy")
        with self._zip.open(member) as stream:
            npy.read_magic(stream)
            shape, _, dtype = npy.read_array_header_1_0(stream)
            if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
                raise ValueError(f"{member.filename} is no plain array")
            if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
                raise ValueError(f"{member.filename} is not as long as its shape says")
            stream.seek(0)
            array = npy.read_array(stream, allow_pickle=False)
        return array.astype(dtype.newbyteorder("="), copy=False)


def require_room(needed: int) -> None:
    require_memory(needed, free_host_memory(), "The model", "Load it where more memory is free.")


def _check_json_size(size: int) -> None:
    if size > MOST_JSON:
        raise OversizedError(
            f"the model's text takes {size / 2**20:,.0f} MiB, "
            f"and the limit is {MOST_JSON / 2**20:,.0f} MiB"
        )
