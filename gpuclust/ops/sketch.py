"""Sketches on a GPU: rows made ready for a filter by products. See `kernels/cuda/sketch.py`."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cuda import sketch as kernels
from gpuclust.ops.gpu import Gpu
from gpuclust.ops.records import Array, Formula

HALF_FROM = 64  # columns, from which the products are taken in float16 on tensor cores
SAMPLED_ROWS = 32  # enough for a frame
_TYPICAL_EXPONENT = 4  # float16 then holds rows 2^11 times larger, and values 2^18 times smaller


class Frame(NamedTuple):
    """A row x is sketched as `scale * (x - centre)`. Only sketches in one frame can be compared."""

    centre: Array  # (d,) on the device, of the data's type
    scale: float  # a power of two
    underflow: float  # scaled; its square is more than the data's type can lose near zero


class Sketch(NamedTuple):
    rows: Array  # (count, depth) float32, or from `Gpu.to_half`
    facts: Array  # (4, count) float32: floors, ceilings, errors and masses

    @property
    def stretch(self) -> float:
        return kernels.stretch(self.rows.shape[1])


def frame_of(gpu: Gpu, sample: np.ndarray) -> Frame:
    """From a few rows on the host. Medians keep an outlier from spoiling the frame for the rest."""
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    sizes = np.abs(sample - centre).max(axis=1)
    typical = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
    exponent = _TYPICAL_EXPONENT - math.frexp(typical)[1]
    floats = np.finfo(sample.dtype)
    widest = floats.maxexp // 2 - 4  # so that the square of the scale is in range
    scale = math.ldexp(1, max(-widest, min(exponent, widest)))
    return Frame(gpu.upload(centre), scale, 2 * math.sqrt(floats.smallest_normal) * scale)


def sketch_of(
    gpu: Gpu,
    values: Array,
    slots: Array,
    frame: Frame,
    *,
    half: bool,
    formula: Formula = Formula.SQUARES,
    masses: Array | None = None,
) -> Sketch:
    """Sketch the rows `slots` (int32, on the device), without waiting.

    Only centroids need a `formula` and `masses`. The depth is padded to a multiple of 4. For a
    half sketch both sizes are padded to a multiple of 8, which tensor cores need.
    """
    xp = gpu.xp
    count = _padded(slots.shape[0], 8 if half else 1)
    depth = _padded(frame.centre.shape[0], 8 if half else 4)
    rows = xp.empty((count, depth), dtype=xp.float32, device=gpu.device)
    facts = xp.empty((4, count), dtype=xp.float32, device=gpu.device)
    masses = frame.centre if masses is None else masses  # not read
    grid = (-(-count // kernels.ROWS_PER_BLOCK),)
    gpu.launch(
        kernels.sketch_rows, grid, kernels.THREADS,
        values, masses, int(formula), slots, *frame, half, rows, facts,
    )  # fmt: skip
    return Sketch(gpu.to_half(rows) if half else rows, facts)


def _padded(count: int, multiple: int) -> int:
    return count + -count % multiple
