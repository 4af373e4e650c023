"""The estimator for tables whose columns are of different kinds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.frames import named_columns
from gpuclust.data.mixed import Encoded, as_frame, is_frame, learn_layout, positions_of
from gpuclust.estimator import Abilities
from gpuclust.mixture.attributes import as_chances, as_floats, with_moments
from gpuclust.mixture.base import Returner
from gpuclust.mixture.columns import TableMixture
from gpuclust.mixture.family import Components
from gpuclust.mixture.independent import draw_outcomes
from gpuclust.mixture.laws import LAWS, Law

_NAMES = (*LAWS, "categorical")


class LatentClassMixture(TableMixture):
    """A mixture for tables. Within a component the columns are independent, each of its own family.

    A missing cell, or a category that the fit has not seen, is left out of its row's likelihood.

    Parameters
    ----------
    n_components : int
    categorical : column names or positions, a mask, or "all", optional
        Columns of text, category or boolean type are categorical without being named.
    families : dict from column to name, a name for each column, or one name, optional
        "gaussian", "categorical", "bernoulli", "poisson" or "exponential". One name applies to all
        columns of numbers. Those left unnamed are Bernoulli if they hold just 0 and 1, categorical
        if they hold two other values or none, and otherwise Gaussian.
    n_init : int
        How many starts to try. Each is a fit of k-prototypes, by default.
    tol, max_iter, init_params, weights_init, hard, accelerate, warm_start, random_state, device
        As for `GaussianMixture`, and so is `verbose`.

    Attributes
    ----------
    weights_ : array of shape (k,)
    families_ : dict from each column to the name of its family
    numeric_columns_ : list
        The columns that are not categorical, in the table's order.
    means_, variances_ : arrays of shape (k, numeric columns)
        Only Gaussian variances are parameters; the others are those observed in the component.
    probabilities_ : dict from each categorical column to a data frame of components by levels
    converged_, degenerate_, lower_bound_, lower_bounds_, n_iter_, n_parameters_, device_
        As for `GaussianMixture`.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"plan": [*"aaab", None, "b"], "visits": [0, 1, 2, 20, 25, None]})
    >>> model = LatentClassMixture(2, families={"visits": "poisson"}, random_state=0).fit(table)
    >>> sorted(model.means_[:, 0].round(1).tolist())
    [1.0, 22.5]
    >>> model.families_
    {'plan': 'categorical', 'visits': 'poisson'}
    """

    _input_tags = ("allow_nan", "string")

    def __init__(
        self,
        n_components: int = 1,
        *,
        categorical: Any = None,
        families: Any = None,
        tol: float = 1e-8,
        max_iter: int = 1000,
        n_init: int = 4,
        init_params: Any = "kmeans",
        weights_init: Any = None,
        hard: bool = False,
        accelerate: bool = True,
        warm_start: bool = False,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.categorical = categorical
        self.families = families
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.hard = hard
        self.accelerate = accelerate
        self.warm_start = warm_start
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def _learn_layout(self, X: Any) -> Encoded:
        frame = as_frame(X)
        table = frame if is_frame(X) else frame.to_numpy()
        if frame.columns.has_duplicates:
            raise ValueError(
                f"X repeats the column {frame.columns[frame.columns.duplicated()][0]!r}"
            )
        named = _named(frame, self.families)
        chosen = self.categorical
        if is_frame(X):  # a column that `families` calls categorical is so on purpose
            given = positions_of(frame, chosen, "categorical")
            given += [position for position, name in named.items() if name == "categorical"]
            chosen = np.isin(np.arange(frame.shape[1]), given)
        layout, encoded = learn_layout(table, chosen)
        names = dict.fromkeys(layout.categorical, "categorical")
        for position, levels in zip(layout.categorical, layout.levels, strict=True):
            name = named.get(position, "categorical")
            if name != "categorical" and (name != "bernoulli" or len(levels) > 2):
                raise ValueError(
                    f"column {layout.columns[position]!r} holds {len(levels)} categories, "
                    f"so its family cannot be {name!r}"
                )
        everywhere = self.families if isinstance(self.families, str) else None
        for position, column in zip(layout.numeric, encoded.numbers.T, strict=True):
            names[position] = named.get(position) or everywhere or _inferred(column)
        mask = [names[position] == "categorical" for position in range(len(names))]
        if sum(mask) > len(layout.categorical):
            layout, encoded = learn_layout(table, mask)
        self._layout = layout
        self.families_ = {column: names[position] for position, column in enumerate(layout.columns)}
        self.numeric_columns_ = [layout.columns[position] for position in layout.numeric]
        return encoded

    def _laws(self) -> list[Law]:
        names = [self.families_.get(self._layout.columns[c]) for c in self._layout.numeric]
        if not set(names) <= LAWS.keys():
            raise ValueError(f"families_ must give each numeric column one of {', '.join(LAWS)}")
        return [LAWS[str(name)] for name in names]

    def _chances(self, components: Components) -> list[np.ndarray]:
        return np.split(components.probabilities, np.cumsum(self._sizes()), axis=1)[:-1]

    def _publish(self, components: Components, returned: Returner) -> None:
        layout = self._layout
        self.means_ = returned(components.means.copy())
        self.variances_ = returned(np.maximum(components.spreads, 0))
        self.probabilities_ = {
            layout.columns[position]: pd.DataFrame(chances, columns=levels, copy=True)
            for position, levels, chances in zip(
                layout.categorical, layout.levels, self._chances(components), strict=True
            )
        }

    def _with_attributes(self, components: Components) -> Components:
        layout = self._layout
        k = len(components.weights)
        if list(map(type, self._laws())) != list(map(type, self._family.laws)):
            raise ValueError("families_ cannot change after a fit; set families, and fit again")
        means = as_floats(self.means_, "means_", components.means.shape)
        variances = as_floats(self.variances_, "variances_", components.means.shape)
        if variances.min(initial=0) < 0:
            raise ValueError("variances_ must not be negative")
        chances = [np.empty((k, 0))]
        for position, levels in zip(layout.categorical, layout.levels, strict=True):
            name = f"probabilities_[{layout.columns[position]!r}]"
            table = _by_level(self.probabilities_.get(layout.columns[position], ()), levels, name)
            chances.append(as_chances(table, name, (k, len(levels))))
        components = components._replace(probabilities=np.hstack(chances))
        return with_moments(components, self._family, means, variances)

    def _draw(self, components: Components, labels: np.ndarray, rng: np.random.Generator) -> Any:
        codes = np.zeros((len(labels), len(self._layout.levels)), np.int32)
        for c, chances in enumerate(self._chances(components)):
            if chances.size:
                codes[:, c] = 1 + draw_outcomes(chances, labels, rng)
        frame = self._layout.decode(self._draw_numbers(components, labels, rng), codes)
        return frame if self._layout.named else frame.infer_objects().to_numpy()

    def _abilities(self) -> Abilities:
        """A fit may take more columns as categories than were named."""
        params = {"categorical": list(getattr(self, "probabilities_", ())) or None}
        return replace(super()._abilities(), metric="gower", metric_params=params)


def _by_level(table: Any, levels: pd.Index, name: str) -> Any:
    """The numbers of a frame whose columns are the levels, in any order."""
    if not isinstance(table, pd.DataFrame):
        return table
    if not table.columns.equals(levels):
        table = named_columns(table, levels.tolist(), name)
    return table.to_numpy()


def _named(frame: pd.DataFrame, families: Any) -> dict[int, str]:
    """The families that are given column by column, by position."""
    named = {}
    width = frame.shape[1]
    if isinstance(families, Mapping):
        for column, name in families.items():
            named[positions_of(frame, [column], "families")[0]] = name
    elif not (families is None or isinstance(families, str)):
        if not isinstance(families, Sequence | np.ndarray) or len(families) != width:
            raise ValueError(f"families must be a dict, a name or {width} names, not {families!r}")
        named = dict(enumerate(families))
    for name in [families] if isinstance(families, str) else named.values():
        if name not in _NAMES:
            raise ValueError(f"there is no family {name!r}; choose from {', '.join(_NAMES)}")
    return named


def _inferred(column: np.ndarray) -> str:
    """A Gaussian on two values would collapse. Whole numbers are seldom Poisson: think of ages."""
    values = column[~np.isnan(column)]
    if not len(values):
        return "categorical"  # with no levels, and so no parameters
    low, high = values.min(), values.max()
    if low == high or ((values != low) & (values != high)).any():
        return "gaussian"
    return "bernoulli" if (low, high) == (0, 1) else "categorical"
