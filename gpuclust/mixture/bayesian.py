"""The estimator for mixtures of Gaussians with priors on their parameters."""

import math
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.data.arrays import as_at_the_fit, as_source
from gpuclust.mixture.arguments import as_parameter
from gpuclust.mixture.attributes import as_floats
from gpuclust.mixture.base import Returner
from gpuclust.mixture.em import EmRun
from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.gaussian import GaussianMixture
from gpuclust.mixture.moments import Moments
from gpuclust.mixture.passes import pooled_moments
from gpuclust.mixture.precisions import require_definite
from gpuclust.mixture.variational import Posterior, Prior, VariationalGaussians, expected_weights
from gpuclust.ops.portable.mixture import ComponentScores
from gpuclust.rows.contract import Blocks

_WEIGHT_PRIORS = ("dirichlet_process", "dirichlet_distribution")


class BayesianGaussianMixture(GaussianMixture):
    """A mixture of Gaussians by variational inference, with scikit-learn's priors.

    Components that the rows do not need end with weights near 0, so `n_components` is only an
    upper limit.

    Parameters
    ----------
    n_components : int
    covariance_type, reg_covar, max_iter, n_init, init_params, accelerate, warm_start
        As for `GaussianMixture`, and so are `random_state`, `device`, `verbose` and
        `verbose_interval`.
    tol : float
        A fit ends when the lower bound, which is a sum over the rows, is estimated to be this
        close to its limit.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
    weight_concentration_prior : float, default 1 / n_components
        A lower one favours fewer components.
    mean_precision_prior : float, default 1
        How many rows `mean_prior` counts as.
    mean_prior : array of shape (d,), default the mean of X
    degrees_of_freedom_prior : float, default d
        Above d - 1.
    covariance_prior : array or float, default the covariance of X
        In the shape of one component's covariance.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : float64 arrays
        As for `GaussianMixture`.
    weight_concentration_ : array of shape (k,), or (2, k) for a Dirichlet process
    mean_precision_, degrees_of_freedom_ : arrays of shape (k,)
        The last is one number if the covariance is tied.
    weight_concentration_prior_, mean_precision_prior_, mean_prior_
        The priors that were used, with `degrees_of_freedom_prior_` and `covariance_prior_`.
    lower_bounds_ : list of float
        Before each accepted step, less scikit-learn's constant. `lower_bound_` is the last.
    converged_, n_iter_, n_parameters_, n_features_in_, feature_names_in_, device_

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal([[10], [30]] * 200)
    >>> model = BayesianGaussianMixture(6, random_state=0).fit(X)
    >>> np.sort(model.means_[model.weights_ > 0.05, 0]).round().tolist()
    [10.0, 30.0]
    """

    # The arguments of `GaussianMixture` that it does not take.
    weights_init = None
    means_init = None
    precisions_init = None
    hard = False
    equal_weights = False

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: Any = "kmeans",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        accelerate: bool = True,
        warm_start: bool = False,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.accelerate = accelerate
        self.warm_start = warm_start
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def _to_maximise(
        self, blocks: Blocks, total: float, starts: list[Components]
    ) -> tuple[Family, list[Components]]:
        first = starts[0]
        rows = pooled_moments(blocks, first.means[np.argmax(first.weights)], self._is_correlated())
        family = VariationalGaussians(self._family, self._prior(rows, total), total)
        if not self._is_warm():
            return family, list(map(family.with_prior, starts))
        return family, [first._replace(weights=self._shares(first.weights))]

    def _shares(self, weights: np.ndarray) -> np.ndarray:
        """Of the last fit's rows: the weights without their prior, unless they were set by hand."""
        if not hasattr(self, "mean_precision_prior_"):
            return weights
        if not _are_close(weights, expected_weights(self._concentration())):
            return weights
        mean_precision = self._attribute_above("mean_precision_", weights.shape, 0)
        masses = np.maximum(mean_precision - self.mean_precision_prior_, 0)
        return masses / masses.sum() if masses.any() else weights

    def _prior(self, rows: Moments, total: float) -> Prior:
        kind = self.weight_concentration_prior_type
        if not isinstance(kind, str) or kind not in _WEIGHT_PRIORS:
            names = " or ".join(f'"{name}"' for name in _WEIGHT_PRIORS)
            raise ValueError(f"weight_concentration_prior_type must be {names}, not {kind!r}")
        d = self.n_features_in_
        return Prior(
            process=kind == "dirichlet_process",
            concentration=self._above("weight_concentration_prior", 0, 1 / self.n_components),
            mean_precision=self._above("mean_precision_prior", 0, 1),
            mean=rows.means[0] if self.mean_prior is None else self._given_mean(),
            degrees_of_freedom=self._above("degrees_of_freedom_prior", d - 1, d),
            covariance=self._covariance_prior(rows, total),
        )

    def _above(self, name: str, least: float, default: float) -> float:
        value = getattr(self, name)
        if value is None:
            return float(default)
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and least < float(value) < math.inf):
            raise ValueError(f"{name} must be a number above {least}, not {value!r}")
        return float(value)

    def _given_mean(self) -> np.ndarray:
        """A series is matched by name with the columns of the fit."""
        mean = self.mean_prior
        if self._columns and hasattr(mean, "iloc") and mean.ndim == 1:
            row = as_source(mean.to_frame().T, "mean_prior")
            mean = as_at_the_fit(row, self._columns, len(self._columns), "the fit").array[0, :]
        return as_parameter(mean, "mean_prior", (self.n_features_in_,))

    def _covariance_prior(self, rows: Moments, total: float) -> np.ndarray:
        family = self._family
        d = self.n_features_in_
        if self.covariance_prior is not None:
            one = family.shape._replace(tied=True)
            given = as_parameter(self.covariance_prior, "covariance_prior", one.of(1, d))
            return require_definite(one.expanded(given, 1, d), "covariance_prior")
        unbiased = rows.spreads * total / max(total - 1, total / 2)
        spreads = family.floored(family.shaped(unbiased, np.ones(1)), family.floors_under_ridge)[0]
        return np.broadcast_to(spreads, rows.spreads.shape)

    def _keep(self, best: EmRun, returned: Returner) -> None:
        assert isinstance(best.family, VariationalGaussians)
        prior = best.family.prior
        shape = self._family.shape
        concentration, mean_precision, dof = best.family.posterior(best.components.weights)
        best.components = best.components._replace(weights=expected_weights(concentration))
        super()._keep(best, returned)
        self.weight_concentration_ = returned(concentration)
        self.mean_precision_ = returned(mean_precision)
        self.degrees_of_freedom_ = float(dof[0]) if shape.tied else returned(dof)
        self.weight_concentration_prior_ = prior.concentration
        self.mean_precision_prior_ = prior.mean_precision
        self.mean_prior_ = returned(prior.mean)
        self.degrees_of_freedom_prior_ = prior.degrees_of_freedom
        covariance = shape._replace(tied=True).compact(prior.covariance)
        self.covariance_prior_ = returned(covariance) if shape.axes else float(covariance)

    def _scores(self) -> ComponentScores:
        components = self._parameters()
        posterior = self._posterior(components)
        if posterior is None:
            return self._family.scores(components)
        return posterior.scores(self._family, components)

    def _posterior(self, components: Components) -> Posterior | None:
        """None if `weights_` were set by hand without it, which leaves a plain mixture."""
        if not hasattr(self, "weight_concentration_"):
            return None
        (k, d) = components.means.shape
        concentration = self._concentration()
        known = self._components.weights, expected_weights(concentration)
        if not any(_are_close(components.weights, weights) for weights in known):
            return None
        if concentration.shape[-1] != k:
            raise ValueError(f"weight_concentration_ must describe {k} components")
        dof_shape = () if self._family.shape.tied else (k,)
        dof = self._attribute_above("degrees_of_freedom_", dof_shape, d - 1)
        mean_precision = self._attribute_above("mean_precision_", (k,), 0)
        return Posterior(concentration, mean_precision, np.broadcast_to(dof, k))

    def _concentration(self) -> np.ndarray:
        axes = len(as_source(self.weight_concentration_, "weight_concentration_").shape)
        return self._attribute_above("weight_concentration_", (2, None) if axes > 1 else (None,), 0)

    def _attribute_above(self, name: str, shape: tuple[Any, ...], least: float) -> np.ndarray:
        if not hasattr(self, name):
            raise ValueError(f"a model that is given weight_concentration_ needs {name} too")
        values = as_floats(getattr(self, name), name, shape)
        if values.min() <= least:
            raise ValueError(f"{name} must be above {least}")
        return values

    def _adopt_attributes(self) -> None:
        """scikit-learn predicts without `weights_`, so they need not have been stored."""
        if hasattr(self, "weight_concentration_") and not hasattr(self, "weights_"):
            self.weights_ = expected_weights(self._concentration())
        super()._adopt_attributes()


def _are_close(weights: np.ndarray, others: np.ndarray) -> bool:
    """Within the rounding of float32."""
    return weights.shape == others.shape and np.allclose(weights, others, rtol=1e-5, atol=1e-12)
