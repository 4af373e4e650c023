"""What a fitted mixture's scores say of rows."""

from functools import partial

from gpuclust.data.memory import require_memory
from gpuclust.mixture.observations import Observations
from gpuclust.ops.portable.mixture import ComponentScores, Memberships
from gpuclust.ops.records import Array
from gpuclust.rows.contract import Block, Blocks, Loader


def labels(scores: ComponentScores, data: Observations) -> Array:
    return _memberships(scores, data).labels


def probabilities(scores: ComponentScores, data: Observations) -> Array:
    n = len(data.rows)
    k = len(scores.constants)
    size = n * k * data.ops.float_type(data.rows.numbers).itemsize
    what = f"A matrix of {n:,} x {k:,} probabilities"
    require_memory(size, data.ops.free_memory(), what, "Pass fewer rows at a time.")
    return _memberships(scores, data, True).probabilities


def log_densities(scores: ComponentScores, data: Observations) -> Array:
    densities = _memberships(scores, data).densities
    return densities if data.shared is None else densities + data.ops.upload(data.shared)


def log_likelihood(blocks: Blocks, loader: Loader, scores: ComponentScores) -> tuple[float, float]:
    """With the total weight."""
    blocks.attach(loader)
    return blocks.total(partial(_block_likelihood, scores))


def _block_likelihood(scores: ComponentScores, block: Block) -> tuple[float, float]:
    data = block.load()
    densities = _memberships(scores, data).densities
    if data.rows.weights is not None:
        densities = densities * data.ops.upload(data.rows.weights)
    (likelihood,) = data.ops.download(data.ops.xp.sum(densities))
    return float(likelihood) + data.total_shared(), data.rows.total_weight


def _memberships(
    scores: ComponentScores, data: Observations, with_probabilities: bool = False
) -> Memberships:
    widths = data.rows.numbers.shape[1], data.rows.counts.shape[1]
    if (scores.anchors.shape[1], scores.table.shape[1]) != widths:
        raise ValueError("the model's attributes disagree on its columns; fit it again")
    return data.ops.sweep(data.rows).memberships(scores, with_probabilities)
