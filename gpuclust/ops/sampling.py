"""The random walks of sampling, which are sequential and run on the host for every back end."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.kernels.cpu import cube
from gpuclust.kernels.cpu.threads import for_ranges

_UNITS_PER_VARIABLE = 32  # in a block, so each round leaves at most this fraction undecided
_UNITS_PER_TASK = 8192


class Variables(NamedTuple):
    """What a flight balances besides the sizes of the sample and of the population."""

    width: int
    # For some rows: float64 values of the leading variables, and for each categorical column the
    # int32 number of the variable that is 1, or -1.
    of_rows: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Walk(NamedTuple):
    """Units, each with the probability that the walk has brought it to."""

    units: np.ndarray
    state: np.ndarray


def block_size(variables: Variables) -> int:
    """How many units fly together."""
    return max(512, _UNITS_PER_VARIABLE * (variables.width + 2))


def fly(
    walk: Walk,
    variables: Variables,
    probabilities: np.ndarray,
    rng: np.random.Generator,
    land: bool,
) -> None:
    """One round of flights, a block each, that updates `walk.state`.

    With `land`, variables are then dropped from the last to the first.
    """
    count = len(walk.units)
    p = variables.width + 2
    block = block_size(variables)
    uniforms = rng.random(count)

    def task(start: int, stop: int) -> None:
        units = walk.units[start:stop]
        own = probabilities[units]
        window = (np.empty((p, p)), np.empty(p + 1, np.int64), *np.empty((4, p + 1)))
        cube.fly(
            *variables.of_rows(units), own, float(own.mean()), uniforms[start:stop], block, land,
            window, walk.state[start:stop],
        )  # fmt: skip

    for_ranges(task, count, block * max(1, _UNITS_PER_TASK // block), count * p * p)


def duel(state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of the units that pivotal sampling picks, in their order, for a whole-number sum."""
    state = state.astype(np.float64)
    cube.duel(rng.random(len(state)), state)
    return state > 0.5  # the last unit is within rounding of 0 or 1
