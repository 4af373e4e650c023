"""The random walks of the cube method (Deville and Tille, 2004) and of pivotal sampling.

The flight is Chauvet and Tille's (2006): it moves only a window of at most p + 1 units, for p
balancing variables. The window is kept factorised. `inverse` maps the variables of the unit in
slot j to the j-th unit vector, so one product gives a newcomer's coordinates in the window, which
are the direction of the next step, and one Gauss-Jordan pivot puts it in a slot.

A window is the tuple (inverse, owners, coordinates, direction, current, scales). `inverse` is
p x p and transposed; the rest have an entry for each slot and a last one for the newcomer.
"""

import numpy as np

from gpuclust.kernels.cpu.jit import helper, inlined, kernel

_FREE = -1  # owners of a slot that are no unit
_DROPPED = -2
_DECIDED = 1e-12  # a probability this near to 0 or 1 is that

# Variables are standardised, so a smaller coordinate is rounding, or collinearity that no estimate
# would show. Above the root of the machine's precision, so a pivot's noise is not the next pivot.
_LEAST_PIVOT = 1e-6

Window = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@inlined
def _vacate(window: Window, slot: int) -> None:
    _, owners, _, _, current, scales = window
    owners[slot], current[slot], scales[slot] = _FREE, 0.5, 0.0  # a scale of 0 never moves


@helper
def _clear(window: Window) -> None:
    inverse = window[0]
    p = len(inverse)
    for i in range(p):
        for j in range(p):
            inverse[i, j] = 1.0 if i == j else 0.0
    for slot in range(p + 1):
        _vacate(window, slot)


@inlined
def _add_variable(window: Window, variable: int, value: float) -> None:
    image = window[0][variable]
    coordinates = window[2]
    for j in range(len(image)):
        coordinates[j] += value * image[j]


@inlined
def _begin_newcomer(window: Window, owner: int, probability: float, scale: float) -> None:
    inverse, owners, coordinates, _, current, scales = window
    p = len(inverse)
    for j in range(p):
        coordinates[j] = 0.0
    owners[p] = owner
    coordinates[p] = -1.0
    current[p] = probability
    scales[p] = scale


@inlined
def _seat(window: Window) -> bool:
    """Give the newcomer a free slot, unless it depends on the window's units."""
    inverse, owners, coordinates, _, current, scales = window
    p = len(inverse)
    slot = -1
    largest = _LEAST_PIVOT
    for j in range(p):
        if owners[j] == _FREE and abs(coordinates[j]) > largest:
            slot = j
            largest = abs(coordinates[j])
    if slot < 0:
        return False
    reciprocal = 1 / coordinates[slot]
    for i in range(p):
        image = inverse[i]
        factor = image[slot] * reciprocal
        if factor != 0:
            for j in range(p):
                image[j] -= factor * coordinates[j]
            image[slot] = factor
    owners[slot], current[slot], scales[slot] = owners[p], current[p], scales[p]
    return True


@inlined
def _step(window: Window, uniform: float, state: np.ndarray) -> bool:
    """Walk along the null vector to a face of the cube, either way, so that the mean stays put."""
    _, owners, coordinates, direction, current, scales = window
    surplus = 0.0
    longest = 0
    length = 0.0
    for j in range(len(owners)):
        direction[j] = coordinates[j] * scales[j]
        surplus += direction[j]
        if abs(direction[j]) > length:
            longest = j
            length = abs(direction[j])
    direction[longest] -= surplus  # the sample's size holds, however ill-conditioned the window

    forward, backward = 0.0, 0.0  # reciprocals of the distances to the faces
    for j in range(len(owners)):
        to_one = direction[j] / (1 - current[j])
        to_zero = direction[j] / current[j]
        forward = max(forward, max(to_one, -to_zero))
        backward = max(backward, max(-to_one, to_zero))
    if not (abs(surplus) < length and 0 < forward + backward < np.inf):
        return False
    stride = 1 / forward if uniform * (forward + backward) < forward else -1 / backward
    for j in range(len(owners)):
        current[j] += stride * direction[j]
        if abs(current[j] - 0.5) > 0.5 - _DECIDED:
            state[owners[j]] = 1.0 if current[j] > 0.5 else 0.0
            _vacate(window, j)
    return True


@helper
def _admit(window: Window, uniforms: np.ndarray, used: int, state: np.ndarray) -> int:
    """Step until the newcomer is decided or seated. Each step decides a unit and uses a number."""
    owners, current = window[1], window[4]
    last = len(owners) - 1
    while owners[last] != _FREE and not _seat(window):
        if used == len(uniforms) or not _step(window, uniforms[used], state):
            if owners[last] >= 0:
                state[owners[last]] = current[last]
            break
        used += 1
    return used


@kernel
def fly(
    values: np.ndarray,
    levels: np.ndarray,
    probabilities: np.ndarray,
    typical: float,
    uniforms: np.ndarray,
    block: int,
    land: bool,
    window: Window,
    state: np.ndarray,
) -> None:
    """Decide all but p units of each block, or all of them with `land`, by updating `state`.

    A unit's variables are its probability over the `typical` one, 1, its `values`, and a 1 at each
    of its `levels` that is not negative. Every block starts a new factorisation, which bounds the
    drift of the updates.
    """
    inverse, owners, _, _, current, _ = window
    p = len(inverse)
    for start in range(0, len(state), block):
        _clear(window)
        used = start
        for unit in range(start, min(start + block, len(state))):
            if abs(state[unit] - 0.5) > 0.5 - _DECIDED:
                state[unit] = 1.0 if state[unit] > 0.5 else 0.0
                continue
            _begin_newcomer(window, unit, state[unit], probabilities[unit])
            _add_variable(window, 0, probabilities[unit] / typical)
            _add_variable(window, 1, 1.0)
            for column in range(values.shape[1]):
                _add_variable(window, 2 + column, values[unit, column])
            for column in range(levels.shape[1]):
                if levels[unit, column] >= 0:
                    _add_variable(window, 2 + levels[unit, column], 1.0)
            used = _admit(window, uniforms, used, state)
        # To drop a variable is to admit a unit that has only that variable, and no bounds.
        for variable in range(p - 1, 0 if land else p, -1):
            _begin_newcomer(window, _DROPPED, 0.5, 0.0)
            _add_variable(window, variable, 1.0)
            used = _admit(window, uniforms, used, state)
        for slot in range(p):
            if owners[slot] >= 0:
                state[owners[slot]] = current[slot]


@kernel
def pivotal(uniforms: np.ndarray, state: np.ndarray) -> None:
    """Pivotal sampling (Deville and Tille, 1998): decide all units but one, two at a time."""
    holder = 0
    for unit in range(1, len(state)):
        total = state[holder] + state[unit]
        if total < 1:
            decided = 0.0
            holder_stays = uniforms[unit] * total < state[holder]
        else:
            decided = 1.0
            holder_stays = uniforms[unit] * (2 - total) < 1 - state[holder]
        if holder_stays:
            state[unit] = decided
        else:
            state[holder] = decided
            holder = unit
        state[holder] = total - decided
