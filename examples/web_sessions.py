"""Find the kinds of visit to a web site, with a mixture of Markov chains.

    python examples/web_sessions.py msnbc_50k.csv.gz

The file has a column `pages`, with one visitor's page categories in order, separated by spaces.
The names below are those of D. Heckerman's msnbc.com data (UCI repository, CC BY 4.0).
"""

import argparse
from collections import Counter
from itertools import groupby

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from gpuclust import MarkovMixture

CATEGORIES = """
    frontpage news tech local opinion on-air misc weather msn-news health living business
    msn-sports sports summary bbs travel
""".split()  # noqa: SIM905
NAMES = {str(code): name for code, name in enumerate(CATEGORIES, 1)}


def route(session: list[str]) -> str:
    """With each run of views in one category as one step."""
    return " > ".join(page + "+" * (len(list(run)) > 1) for page, run in groupby(session))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("-k", type=int, default=8, help="clusters (default 8)")
    options = parser.parse_args()
    pages = pd.read_csv(options.file, dtype=str, keep_default_na=False)["pages"]
    sessions = [[NAMES.get(page, page) for page in line.split()] for line in pages]
    train, test = train_test_split(sessions, test_size=0.2, random_state=0)

    single = MarkovMixture(1).fit(train)
    mixture = MarkovMixture(options.k, random_state=0).fit(train)
    print("Held-out log-likelihood for a session")
    print(f"  one chain: {single.score(test):.3f}")
    print(f"  {options.k} chains: {mixture.score(test):.3f}")

    print("\nThe commonest paths of three views or more; + marks a category viewed several times")
    labels = mixture.predict(train)
    for cluster in np.argsort(-mixture.weights_):
        members = (train[row] for row in np.flatnonzero(labels == cluster))
        paths = Counter(route(session) for session in members if len(session) >= 3)
        print(f"\ncluster {cluster}: {mixture.weights_[cluster]:.0%} of sessions")
        for path, count in paths.most_common(4):
            print(f"  {count:5}  {path}")


if __name__ == "__main__":
    main()
