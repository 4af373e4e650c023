"""Texts embedded by the real all-MiniLM-L6-v2, and what is said when it cannot be had."""

import json
import os
import shutil
import sys
import zipfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpuclust import TableClustering, load, save
from gpuclust.table.topics import pretrained
from gpuclust.table.topics.pretrained import USUAL_MODEL, open_model
from tests.persistence.write_fixtures import FIXTURES
from tests.support.requirements import skip_unless_ci
from tests.topics.tickets import PARAPHRASES

# TableClustering(3, embed=USUAL_MODEL), fitted to TEXTS.
STORED = FIXTURES / "v2/pretrained/TableClustering-embed.gpuclust"
TEXTS = [text for group in PARAPHRASES for text in group]
NEW = ["Do I need an umbrella?", "My wallet was pickpocketed", "Frying an omelette"]


@pytest.fixture(scope="module")
def library():
    if not find_spec("sentence_transformers"):
        skip = skip_unless_ci if os.environ.get("GPUCLUST_TEST_EMBED") else pytest.skip
        skip('sentence-transformers is not installed: pip install ".[embed]"')
    import sentence_transformers

    return sentence_transformers


@pytest.fixture(scope="module")
def folder(library, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "mini"
    library.SentenceTransformer(USUAL_MODEL, device="cpu").save(str(path))
    return path


def write(path, texts):
    pd.DataFrame({"body": texts}).to_csv(path, index=False)


def test_topics_by_meaning_from_the_command_line_to_new_texts(library, gpuclust):
    write("in.csv", [*TEXTS, ""])
    options = "--embed", USUAL_MODEL, "--save", "model", "--report", "r.html", "--json"
    summary = json.loads(gpuclust("cluster", "in.csv", "-o", "out.csv", *options).stdout)
    assert (summary["topics"]["model"], summary["topics"]["dimensions"]) == (USUAL_MODEL, 384)
    *labels, empty = pd.read_csv("out.csv").cluster
    firsts = labels[::10]
    assert (sorted(firsts), labels, empty) == ([0, 1, 2], np.repeat(firsts, 10).tolist(), -1)
    assert USUAL_MODEL in zipfile.Path("model", "model.json").read_text("utf-8")
    assert Path("model").stat().st_size < 200_000  # and so none of the network's weights
    write("new.csv", NEW)
    gpuclust("predict", "model", "new.csv", "-o", "out.csv")
    assert pd.read_csv("out.csv").cluster.tolist() == firsts


def test_a_stored_model_still_predicts(library):
    model = load(STORED)
    assert model.predict(NEW).tolist() == model.labels_[::10].tolist()


def test_vectors_are_the_mean_of_the_tokens_as_the_models_card_has_it(library, monkeypatch):
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(USUAL_MODEL)(TEXTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(USUAL_MODEL)(**tokens).last_hidden_state
    sums = (states * tokens["attention_mask"][..., None]).sum(axis=1).numpy()
    monkeypatch.setattr(pretrained, "_TEXTS_AT_A_TIME", 7)
    found = open_model(USUAL_MODEL, "cpu").embed(TEXTS, "cpu", verbose=False)
    assert_allclose(found, sums / np.linalg.norm(sums, axis=1, keepdims=True), atol=1e-5)


def test_a_folder_may_move_but_not_change(folder, gpuclust):
    shutil.copytree(folder, "here")
    model = TableClustering(3, embed=Path("here")).fit(TEXTS)
    save(model, "model")
    write("new.csv", NEW)
    Path("here").rename("there")
    pretrained._load.cache_clear()
    command = "predict", "model", "new.csv", "-o", "out.csv"
    assert "there is no folder" in gpuclust(*command, status=2).stderr
    gpuclust(*command, "--embed", "there")
    assert pd.read_csv("out.csv").cluster.tolist() == model.labels_[::10].tolist()

    known = open_model("there", "cpu")
    with pytest.raises(ValueError, match="gives other vectors"):
        replace(known, probe=known.probe[::-1]).embed(NEW, "cpu", verbose=False)


def test_code_in_a_folder_is_not_run(folder, tmp_path):
    own = shutil.copytree(folder, tmp_path / "own")
    (own / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Pooling: ...\n")
    modules = json.loads((own / "modules.json").read_text())
    modules[1]["type"] = "custom.Pooling"
    (own / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(ValueError, match="has code of its own, and gpuclust runs none"):
        open_model(str(own), "cpu")
    assert not (tmp_path / "ran").exists()


def test_a_folder_without_a_model_gets_one_message(library, gpuclust):
    write("in.csv", TEXTS)
    Path("empty").mkdir()
    (line,) = gpuclust("cluster", "in.csv", "--embed", "empty", status=2).stderr.splitlines()
    assert "cannot be loaded" in line
    assert USUAL_MODEL in line


def test_without_the_extra_one_message_says_what_to_install(gpuclust, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    pretrained._load.cache_clear()
    write("in.csv", TEXTS)
    assert load(STORED).summary_["topics"]["model"] == USUAL_MODEL  # which needs no extra
    for command in ("cluster", "in.csv", "--embed", USUAL_MODEL), ("predict", STORED, "in.csv"):
        (line,) = gpuclust(*command, "-o", "out.csv", status=2).stderr.splitlines()
        assert USUAL_MODEL in line
        assert 'pip install "sentence-transformers>=6"' in line
