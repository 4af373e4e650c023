"""A mixed table with three planted segments."""

import numpy as np
import pandas as pd

SIZES = (150, 90, 60)


def customers(seed=0):
    """The table, and each row's segment; segments are numbered by size."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat([0, 1, 2], SIZES))
    n = len(truth)
    frame = pd.DataFrame(
        {
            "customer": [f"C{i:04}" for i in range(n)],
            "tenure": np.array([10, 40, 70])[truth] + rng.normal(0, 3, n).round(),
            "spend": np.array([3000, 9000, 1000])[truth] + rng.normal(0, 300, n),
            "plan": np.array(["monthly", "yearly", "pay as you go"], object)[truth],
            "region": rng.choice(["north", "south"], n),
            "churn": (rng.random(n) < np.array([0.6, 0.1, 0.2])[truth]).astype(int),
        }
    )
    frame.loc[rng.choice(n, 4, replace=False), "spend"] = np.nan
    frame.loc[rng.choice(n, 4, replace=False), "plan"] = None
    return frame, truth
