"""Tables with overlapping clusters, so that a fit takes many steps and any slip shows."""

import numpy as np
import pandas as pd

K = 4


def numbers(n=12_000, d=6, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(0, 1.5, (K, d))[rng.integers(K, size=n)] + rng.normal(size=(n, d))


def mixed(n=18_000, seed=0):
    """One level occurs only in the last rows, and the first rows of a column are all blank."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(K, size=n)
    own = np.where(rng.random((2, n)) < 0.7, truth, rng.integers(K, size=(2, n)))
    frame = pd.DataFrame(
        {
            "spend": 1000 * (2 * truth + rng.normal(size=n)),
            "age": 5 * (truth % 2) + rng.normal(40, 3, n),
            "town": np.array(["Ulm", "Pau", "Bath", "Lund"], object)[own[0]],
            "plan": np.array(["day", "week", "month", "year"], object)[own[1]],
        }
    )
    frame.loc[n - 5 :, "town"] = "Aalst"
    frame.loc[: n // 4, "age"] = np.nan
    frame.loc[rng.choice(n, n // 50, replace=False), "plan"] = None
    return frame


def weights(n, seed=0):
    """The first third has none, so that whole blocks count for nothing."""
    return np.random.default_rng(seed).integers(3, size=n) * (np.arange(n) > n // 3) * 1.5
