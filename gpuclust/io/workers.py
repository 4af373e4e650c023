"""Where the pieces of a large table are worked on: in this process, or on a Dask cluster."""

import os
import pickle
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuclust.progress import is_watched, progress_bar
from gpuclust.rows.contract import Blocks
from gpuclust.rows.host import HostBlocks

_FOOTER_BYTES = 1 << 16  # a Parquet file ends with the sizes and ranges of its columns


class Spooled(NamedTuple):
    """A result in our own temporary folder."""

    path: Path

    def load(self) -> Any:
        return pickle.loads(self.path.read_bytes())


class LocalWorkers:
    """One piece at a time. What is kept goes to the disk."""

    def __init__(self, folder: Path) -> None:
        self._paths = (folder / f"kept-{number}" for number in count())

    def map(self, title: str, function: Callable[..., Any], *lists: Sequence[Any]) -> list[Any]:
        """The results of a function for each piece. An argument may have been kept."""
        results = []
        with progress_bar(title, len(lists[0]), is_watched()) as advance:
            for arguments in zip(*lists, strict=True):
                results.append(
                    function(*(a.load() if type(a) is Spooled else a for a in arguments))
                )
                advance(1)
        return results

    def keep(self, title: str, function: Callable[..., Any], *lists: Sequence[Any]) -> list[Any]:
        """As `map`, for large results."""

        def spool(*arguments: Any) -> Spooled:
            (path := next(self._paths)).write_bytes(pickle.dumps(function(*arguments), 5))
            return Spooled(path)

        return self.map(title, spool, *lists)

    def blocks(self, kept: list[Any], sizes: list[int], device: str, weights: Any) -> Blocks:
        return HostBlocks(lambda number: kept[number].load(), sizes, device, weights)

    def check_input(self, paths: list[Path]) -> None:
        """Refuse files of which the workers have no copy, or another. Here there is only one."""

    def share(self, folder: Path) -> None:
        """Let the workers write to a scratch folder, which this process can already."""


class DaskWorkers:
    """The same on the active client. What is kept stays on the workers."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def map(self, title: str, function: Callable[..., Any], *lists: Sequence[Any]) -> list[Any]:
        import dask

        with progress_bar(title, None, is_watched()):
            return list(dask.compute(*self._tasks(function, lists)))

    def keep(self, title: str, function: Callable[..., Any], *lists: Sequence[Any]) -> list[Any]:
        import dask

        return list(dask.persist(*self._tasks(function, lists)))

    def blocks(self, kept: list[Any], sizes: list[int], device: str, weights: Any) -> Blocks:
        from gpuclust.rows.on_dask import DaskBlocks

        return DaskBlocks(kept, sizes, np.empty(0), device, weights)

    def check_input(self, paths: list[Path]) -> None:
        ours = _fingerprints(paths)
        for worker, theirs in self._client.run(_fingerprints, paths).items():
            for path, own, other in zip(paths, ours, theirs, strict=True):
                if other != own:
                    fault = other if isinstance(other, str) else "its copy differs from ours"
                    raise ValueError(
                        f"--scheduler: the worker {worker} cannot read {path} ({fault}); "
                        "each worker needs the same input at the same path"
                    )

    def share(self, folder: Path) -> None:
        """They may run as other users, so the folder gets the permissions of the one it lies in."""
        with suppress(OSError, AttributeError):  # not one of our groups, or Windows
            os.chown(folder, -1, folder.parent.stat().st_gid)
        shutil.copymode(folder.parent, folder)
        for worker, fault in self._client.run(_try_writing, folder).items():
            if fault:
                raise ValueError(
                    f"-o: the worker {worker} cannot write to {folder.parent} ({fault}); "
                    "choose a folder that all workers share with this machine and may write to"
                )

    def _tasks(self, function: Callable[..., Any], lists: Sequence[Sequence[Any]]) -> list[Any]:
        """Each argument is a node of its own, which Dask does not take apart."""
        from dask import delayed

        task = delayed(partial(function))
        whole = partial(delayed, traverse=False)
        return [task(*map(whole, arguments)) for arguments in zip(*lists, strict=True)]


def _fingerprints(paths: list[Path]) -> list[tuple[int, int] | str]:
    """Of each file its size and a checksum of its end, or why it cannot be read."""
    found: list[tuple[int, int] | str] = []
    for path in paths:
        try:
            size = path.stat().st_size
            with path.open("rb") as file:
                file.seek(max(size - _FOOTER_BYTES, 0))
                found.append((size, zlib.crc32(file.read())))
        except OSError as error:
            found.append(str(error.strerror))
    return found


def _try_writing(folder: Path) -> str | None:
    try:
        with tempfile.TemporaryFile(dir=folder):
            return None
    except OSError as error:
        return error.strerror


Workers = LocalWorkers | DaskWorkers


@contextmanager
def open_workers(scheduler: str | None, folder: Path) -> Iterator[Workers]:
    if scheduler is None:
        yield LocalWorkers(folder)
        return
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError
    except ImportError:
        raise ValueError("--scheduler needs Dask; install gpuclust's dask extra") from None
    with Client(scheduler, timeout=10) as client:
        if not client.nthreads():
            raise ValueError(f"--scheduler: {scheduler} has no workers")
        try:
            yield DaskWorkers(client)
        except (CancelledError, ClosedClientError, CommClosedError, KilledWorker) as error:
            raise ConnectionError(
                f"--scheduler: the work on {scheduler} was lost, so run the command again. "
                f"Dask says: {error}"
            ) from error
