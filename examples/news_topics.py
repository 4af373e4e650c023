"""Find the topics of news stories, with a mixture of multinomials.

    python examples/news_topics.py reuters_r8.csv.gz

The file has the columns `text` and `topic`, as does the R8 part of Reuters-21578 (D. Lewis;
A. Cardoso-Cachopo). The topics are used only to score the clusters.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import normalized_mutual_info_score

from gpuclust import MultinomialMixture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("-k", type=int, default=8, help="clusters (default 8)")
    options = parser.parse_args()
    stories = pd.read_csv(options.file, dtype=str, keep_default_na=False)
    vectoriser = CountVectorizer(stop_words="english", min_df=3)
    counts = vectoriser.fit_transform(stories["text"])  # sparse, and it stays so
    words = vectoriser.get_feature_names_out()

    model = MultinomialMixture(options.k, random_state=0)
    labels = model.fit_predict(counts)
    print(f"{len(stories):,} stories, {len(words):,} words")
    print(f"NMI against the topics: {normalized_mutual_info_score(stories['topic'], labels):.3f}")

    # A top word is both frequent in its cluster and more frequent there than elsewhere.
    chances = model.probabilities_
    salience = chances * np.log(chances / (model.weights_ @ chances))
    for cluster, topics in stories["topic"].groupby(labels):
        shares = topics.value_counts(normalize=True)
        print(
            f"\ncluster {cluster}: {len(topics):,} stories, {shares.iloc[0]:.0%} {shares.index[0]}"
        )
        print("  " + " ".join(words[np.argsort(-salience[cluster])[:10]]))


if __name__ == "__main__":
    main()
