"""The estimator for sequences."""

from collections.abc import Mapping, Set
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from gpuclust.data.frames import from_arrow
from gpuclust.data.levels import warn_of_new_levels
from gpuclust.data.memory import require_memory
from gpuclust.data.mixed import is_frame, learn_layout
from gpuclust.estimator import Abilities, Findings
from gpuclust.mixture.attributes import as_chances
from gpuclust.mixture.base import Returner, new_level
from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.independent import draw_outcomes
from gpuclust.mixture.observations import Observations, load_from_host
from gpuclust.mixture.outcomes import OutcomeMixture
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.transfer import is_array, to_numpy
from gpuclust.rows.contract import Block, Loader, Workload

_MOST_STATES = 46_340  # whose transitions can be numbered in 32 bits

# All symbols in a row as codes, what the codes stand for, and the sequences' lengths.
Symbols = tuple[np.ndarray, pd.Index, np.ndarray]


class MarkovMixture(OutcomeMixture):
    """A mixture of first-order Markov chains, for sequences of any length such as web sessions.

    X is a list of sequences, each a list of symbols such as numbers or strings. A step to or from
    a symbol that the fit has not seen is left out of its sequence's likelihood.

    Parameters
    ----------
    n_components : int
    alpha : float
        Added to each component's count of each first state and each transition, so that a new
        one does not rule a component out. `lower_bounds_` then includes this prior.
    tol, max_iter, n_init, init_params, weights_init, hard, accelerate, warm_start, random_state
        As for `MultinomialMixture`, and so are `device` and `verbose`.

    Attributes
    ----------
    weights_ : array of shape (k,)
    states_ : array of shape (s,)
        The symbols, sorted where they have an order.
    initial_ : array of shape (k, s)
        The probability of starting in each state.
    transitions_ : array of shape (k, s, s)
        The probability of going from the state of a row to that of a column.
    converged_, degenerate_, lower_bound_, lower_bounds_, n_iter_, n_parameters_, device_
        As for `GaussianMixture`.

    Examples
    --------
    >>> sessions = [list("ababab"), list("baba"), list("aaaabbbb"), list("bbbaaa")]
    >>> labels = MarkovMixture(2, random_state=0).fit_predict(sessions)
    >>> (labels == labels[0]).tolist()
    [True, True, False, False]
    """

    _input_tags = ("string",)

    def _learn_columns(self, X: Any) -> Symbols:
        codes, symbols, lengths = _encoded(X)
        if not 0 < len(symbols) <= _MOST_STATES:
            raise ValueError(f"X has {len(symbols):,} symbols, and may have 1 to {_MOST_STATES:,}")
        what = f"A chain of {len(symbols):,} states"
        require_memory(64 * len(symbols) ** 2, free_host_memory(), what, "Merge the rare symbols.")
        self.states_ = symbols.to_numpy()
        return codes, symbols, lengths

    def _loader(self, family: Family | None) -> Loader:
        return partial(_load, self._states())

    def _states(self) -> pd.Index:
        states = pd.Index(self.states_, dtype=object, tupleize_cols=False)
        if states.has_duplicates:
            raise ValueError("states_ must not repeat a symbol")
        return states

    def _refuse_new_levels(self, block: Block) -> None:
        codes, symbols, lengths = _encoded(block.rows)
        unseen = self._states().get_indexer(symbols.astype(object)) < 0
        for at in np.flatnonzero(unseen[codes])[:1]:
            row = np.searchsorted(np.cumsum(lengths), at, side="right")
            raise new_level(f"row {row}, {symbols.tolist()[codes[at]]!r:.40},")

    def _covering_rows(self, X: Any) -> np.ndarray:
        codes, _, lengths = _encoded(X)
        firsts = np.unique(codes, return_index=True)[1]
        return np.unique(np.searchsorted(np.cumsum(lengths), firsts, side="right"))

    def _sizes(self) -> np.ndarray:
        return np.full(len(self.states_) + 1, len(self.states_))

    def _publish(self, components: Components, returned: Returner) -> None:
        chances = components.probabilities.reshape(len(components.weights), -1, len(self.states_))
        self.initial_ = returned(chances[:, 0].copy())
        self.transitions_ = returned(chances[:, 1:].copy())

    def _with_attributes(self, components: Components) -> Components:
        k = len(components.weights)
        s = len(self.states_)
        initial = as_chances(self.initial_, "initial_", (k, s))
        transitions = as_chances(self.transitions_, "transitions_", (k, s, s))
        return components._replace(probabilities=np.hstack([initial, transitions.reshape(k, -1)]))

    def _draw(
        self, components: Components, labels: np.ndarray, rng: np.random.Generator
    ) -> list[list[Any]]:
        s = len(self.states_)
        lengths = self._draw_lengths(len(labels), rng)
        chances = components.probabilities.reshape(-1, s)
        ends = np.cumsum(lengths)
        drawn = np.empty(ends[-1], np.int64)
        live = np.arange(len(labels))
        for step in range(lengths.max()):
            live = live[lengths[live] > step]
            at = ends[live] - lengths[live] + step
            groups = drawn[at - 1] + 1 if step else 0
            drawn[at] = draw_outcomes(chances, labels[live] * (s + 1) + groups, rng)
        symbols = self._states().to_numpy()[drawn]
        return [sequence.tolist() for sequence in np.split(symbols, ends[:-1])]

    def _abilities(self) -> Abilities:
        return replace(super()._abilities(), input="sequences", metric=None)

    def _findings(self) -> Findings:
        return replace(super()._findings(), states=self.states_)


def as_sequences(X: Any) -> Any:
    """X on the host, if it lists sequences."""
    X = from_arrow(X)
    if is_frame(X):
        X = X.to_numpy()
    elif is_array(X):
        X = to_numpy(X)
    if isinstance(X, str | Mapping | Set) or not hasattr(X, "__len__") or scipy.sparse.issparse(X):
        raise TypeError(f"X must be a list of sequences, not {type(X).__name__}")
    if not len(X):
        raise ValueError("X has no sequences")
    for row, sequence in enumerate(X):
        if isinstance(sequence, str | bytes | Mapping | Set) or not hasattr(sequence, "__len__"):
            hint = "; use text.split(), or list(text) for letters" * isinstance(sequence, str)
            raise TypeError(f"row {row} of X is {sequence!r:.40}, not a list of symbols{hint}")
    return X


def _load(
    states: pd.Index, workload: Workload, block: Block
) -> AbstractContextManager[Observations]:
    codes, symbols, lengths = block.encoded(_encoded)
    s = len(states)
    n = len(lengths)
    numbers = states.get_indexer(symbols.astype(object))
    if (numbers < 0).all():
        warn_of_new_levels("no symbol of X", len(codes), symbols, states)
    targets = numbers[codes]
    # Outcomes are the first states, and then the successors of each state in turn.
    groups = np.roll(targets, 1) + 1
    owners = np.repeat(np.arange(n), lengths)
    known = groups > 0
    openings = (np.cumsum(lengths) - lengths)[lengths > 0]
    groups[openings] = 0
    known[openings] = True
    known &= targets >= 0
    cells = owners[known], (groups * s + targets)[known]
    counts = scipy.sparse.csr_array((np.ones(len(cells[0])), cells), shape=(n, s * (s + 1)))
    return load_from_host(block, np.empty((n, 0)), counts, workload)


def _encoded(X: Any) -> Symbols:
    X = as_sequences(X)
    lengths = np.fromiter(map(len, X), np.int64, len(X))
    symbols = pd.Series(np.fromiter(chain.from_iterable(X), object, lengths.sum()), dtype=object)
    if not len(symbols):
        return np.empty(0, np.int64), pd.Index([]), lengths
    layout, encoded = learn_layout(symbols.to_frame("X"), "all")
    codes = encoded.codes[:, 0]
    values = layout.levels[0]
    if not codes.all():
        row = int(np.searchsorted(np.cumsum(lengths), np.argmin(codes), side="right"))
        raise ValueError(f"row {row} of X has a missing symbol, None or NaN")
    return codes - 1, values.infer_objects(), lengths
