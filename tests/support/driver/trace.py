"""What a piece of code asked of the stand-in driver."""

import re
from dataclasses import dataclass, field

_FULL_GRID = 1 << 20  # NVIDIA's libraries choose their own grids, which we take to be large


@dataclass(frozen=True)
class Launch:
    """`bytes_read` counts every load from global memory, cached or not."""

    name: str
    ours: bool  # and not CuPy's, or a library's
    blocks: int
    bytes_read: int
    multiply_adds: int
    small_grid_bytes: int = 0  # the different bytes that it loads, if it has under 100 blocks


@dataclass
class Trace:
    launches: list[Launch] = field(default_factory=list)
    uploads: list[int] = field(default_factory=list)  # bytes of each
    downloads: list[int] = field(default_factory=list)
    waits: int = 0  # of the host, for work that was queued since the last one
    streams: set[int] = field(default_factory=set)  # on which anything was queued
    devices: set[int] = field(default_factory=set)
    peak_bytes: int = 0  # of CuPy's arrays, above those at the start

    def read(self, lines):
        for line in lines:
            device, stream, event, *facts = line.split()
            self.devices.add(int(device))
            self.streams.add(int(stream))
            if event == "wait":
                self.waits += 1
            elif event == "upload":
                self.uploads.append(int(facts[0]))
            elif event == "download":
                self.downloads.append(int(facts[0]))
            elif event == "library":
                self.launches.append(Launch(facts[0], False, _FULL_GRID, *map(int, facts[1:])))
            elif event == "launch":
                self.launches.append(_launch(*facts))


def _launch(symbol, blocks, threads, *counts):
    ours = symbol.startswith("_Z")
    name = _function_name(symbol) if ours else symbol
    return Launch(name, ours, int(blocks), *map(int, counts))


def _function_name(symbol):
    """The last part of a mangled name, in which each part follows its length."""
    rest = symbol.removeprefix("_Z").removeprefix("N")
    name = symbol
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        name = rest[length.end() : end]
        rest = rest[end:]
    return name
