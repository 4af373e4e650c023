"""Textbook EM in float64, on SciPy's distributions and whole n x k matrices."""

import warnings
from itertools import pairwise

import numpy as np
from scipy import stats
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture


def em(step, responsibilities, iterations):
    """`step(responsibilities)` gives parameters and the (n, k) log-densities under them."""
    history = []
    for _ in range(iterations + 1):
        weights = responsibilities.mean(axis=0)
        parameters, densities = step(responsibilities)
        joint = densities + np.log(weights)
        totals = logsumexp(joint, axis=1)
        responsibilities = np.exp(joint - totals[:, None])
        history.append(totals.mean())
    return weights, parameters, responsibilities, history


def columns_step(frame, families):
    def step(shares):
        parameters, densities = {}, np.zeros(shares.shape)
        for name, family in families.items():
            known = frame[name].notna().to_numpy()
            x, own = frame[name].to_numpy()[known, None], shares[known] / shares[known].sum(axis=0)
            if family == "categorical":
                marks = (x == np.unique(x)).astype(float)
                parameters[name] = own.T @ marks
                densities[known] += marks @ np.log(parameters[name]).T
                continue
            x = x.astype(float)
            parameters[name] = mean = (own * x).sum(axis=0)
            densities[known] += {
                "gaussian": stats.norm(mean, np.sqrt((own * (x - mean) ** 2).sum(axis=0))).logpdf,
                "exponential": stats.expon(scale=mean).logpdf,
                "poisson": stats.poisson(mean).logpmf,
                "bernoulli": stats.bernoulli(mean).logpmf,
            }[family](x)
        return parameters, densities

    return step


def multinomial_step(counts, alpha):
    def step(shares):
        chances = shares.T @ counts + alpha
        chances /= chances.sum(axis=1, keepdims=True)
        totals = counts.sum(axis=1)
        return chances, np.transpose([stats.multinomial.logpmf(counts, totals, p) for p in chances])

    return step


def markov_step(sequences, states, alpha):
    def step(shares):
        k = shares.shape[1]
        initial, moves = np.full((k, states), alpha), np.full((k, states, states), alpha)
        for share, sequence in zip(shares, sequences, strict=True):
            initial[:, sequence[0]] += share
            for a, b in pairwise(sequence):
                moves[:, a, b] += share
        initial /= initial.sum(axis=1, keepdims=True)
        moves /= moves.sum(axis=2, keepdims=True)
        densities = [
            np.log(initial[:, s[0]]) + np.log(moves[:, s[:-1], s[1:]]).sum(axis=1)
            for s in map(np.array, sequences)
        ]
        return (initial, moves), np.array(densities)

    return step


def variational_fit(X, labels, **options):
    """scikit-learn's, from a partition."""

    class FromLabels(BayesianGaussianMixture):
        def _initialize_parameters(self, X, random_state, xp=None):
            self._initialize(X, np.eye(self.n_components)[labels])

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return FromLabels(**options).fit(X)
