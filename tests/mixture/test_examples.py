"""The scripts in examples/, and the code in docs/mixtures.md."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/mixtures.md").read_text("utf-8"), re.S)


@pytest.fixture
def output_of(data_dir, monkeypatch, capsys):
    def run(script, file, *options):
        monkeypatch.setattr("sys.argv", [script, str(data_dir / "classic" / file), *options])
        runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_several_chains_predict_new_sessions_better_than_one(output_of):
    text = output_of("web_sessions.py", "msnbc_50k.csv.gz", "-k", "4")
    single, mixture = map(float, re.findall(r"chains?: (\S+)", text))
    assert mixture > single + 0.2
    assert len(re.findall(r"cluster \d: \d+% of sessions\n +\d+  [a-z]", text)) == 4


def test_news_clusters_follow_the_topics(output_of):
    text = output_of("news_topics.py", "reuters_r8.csv.gz")
    assert float(re.search(r"topics: (\S+)", text)[1]) > 0.45
    assert re.search(r"% earn\n.* net ", text)
    assert re.search(r"% acq\n.* merger ", text)


def run_block(code):
    namespace = {"__name__": __name__}
    exec(code, namespace)
    return namespace


def test_the_manuals_opening_examples_run():
    assert run_block(BLOCKS[0])["model"].converged_
    assert run_block(BLOCKS[1])["model"].families_["visits"] == "poisson"


def test_the_manuals_new_family_works_on_every_back_end(backend):
    rng = np.random.default_rng(0)
    X = np.r_[rng.geometric(1 / 2, (150, 2)), rng.geometric(1 / 41, (150, 2))] - 1.0
    kind = run_block(BLOCKS[-1])["GeometricMixture"]
    model = kind(2, tol=1e-4, random_state=0, device=backend.device).fit(backend.asarray(X))
    weights, means = backend.to_numpy(model.weights_), backend.to_numpy(model.means_)
    assert_allclose(np.sort(means, axis=0), [[1, 1], [40, 40]], rtol=0.25)
    expected = stats.geom.pmf(X[:, None] + 1, 1 / (1 + means)).prod(axis=2) @ weights
    assert_allclose(backend.to_numpy(model.score_samples(backend.asarray(X))), np.log(expected))
    assert_allclose(model.sample(20_000)[0].mean(axis=0), weights @ means, rtol=0.05)
