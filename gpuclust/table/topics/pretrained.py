"""Vectors of texts from a pretrained model, through sentence-transformers."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from gpuclust.data.wording import shortened
from gpuclust.progress import progress_bar
from gpuclust.released import Stored

USUAL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_PROBE = "The parcel came three days late, and I would like a refund."
_SAME_MODEL = 0.99  # the cosine of two vectors of the probe; precision and hardware change less
_TEXTS_AT_A_TIME = 512
_TURN = threading.Lock()  # a tokenizer serves one thread at a time


@dataclass(frozen=True)
class PretrainedModel(Stored):
    """Where a model is found, and enough to know it again. It holds none of its weights."""

    name: str  # as it was given
    source: str  # the same, or the whole path of a folder
    probe: np.ndarray  # (d,) its vector of one fixed sentence

    @property
    def width(self) -> int:
        return len(self.probe)

    def found_at(self, name: str) -> Self:
        """For a model that has moved since the fit."""
        return self if name == self.name else replace(self, name=name, source=_source_of(name))

    def embed(self, texts: list[str], device: str, verbose: bool) -> np.ndarray:
        probe = _encode(self.source, device, [_PROBE])[0]
        if probe.shape != self.probe.shape or not probe @ self.probe >= _SAME_MODEL:
            raise ValueError(
                f"the embedding model {self.source!r} gives other vectors than the one that found "
                "these topics; use that one, or fit again"
            )
        vectors = np.empty((len(texts), self.width), np.float32)
        by_length = np.argsort([len(text) for text in texts], kind="stable")  # for little padding
        with progress_bar(f"Embedding {len(texts):,} texts", len(texts), verbose) as advance:
            for start in range(0, len(texts), _TEXTS_AT_A_TIME):
                some = by_length[start : start + _TEXTS_AT_A_TIME]
                vectors[some] = _encode(self.source, device, [texts[i] for i in some])
                advance(len(some))
        return vectors


def open_model(name: str, device: str, verbose: bool = False) -> PretrainedModel:
    """By its name on the Hugging Face hub, or its folder."""
    source = _source_of(name)
    with progress_bar("Loading the embedding model", None, verbose):
        return PretrainedModel(name, source, _encode(source, device, [_PROBE])[0])


def _source_of(name: str) -> str:
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.exists() or name.startswith((".", "~")) else name


def _encode(source: str, device: str, texts: list[str]) -> np.ndarray:
    with _TURN:
        network = _load(source, device == "cpu")
        vectors = network.encode(texts, normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(vectors, np.float32)


@lru_cache(1)
def _load(source: str, on_cpu: bool) -> Any:
    """From version 6 on, the library trusts the code in a folder no more than that on the hub."""
    advice = f"give a model's name on the Hugging Face hub, such as {USUAL_MODEL}, or its folder"
    if Path(source).is_absolute() and not Path(source).is_dir():
        raise ValueError(f"there is no folder {source!r} with an embedding model; {advice}")
    try:
        import sentence_transformers

        if int(sentence_transformers.__version__.partition(".")[0]) < 6:
            raise ImportError("an older one would run the code in a model's folder")
    except ImportError as error:
        raise ImportError(
            f"the embedding model {source!r} needs sentence-transformers 6 or later: "
            'pip install "sentence-transformers>=6", or install gpuclust with its embed extra'
        ) from error
    try:
        with _quietly():
            return sentence_transformers.SentenceTransformer(
                source, device="cpu" if on_cpu else None, trust_remote_code=False
            )
    except Exception as error:  # the hub, the weights and the tokenizer each have their own kinds
        cause = shortened(str(error).strip().partition("\n")[0] or type(error).__name__, 200)
        if "trust_remote_code" in str(error):
            cause = "it has code of its own, and gpuclust runs none"
        raise ValueError(
            f"the embedding model {source!r} cannot be loaded ({cause}); {advice}"
        ) from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the libraries' own warnings and bars, so that a failure has one message."""
    from transformers.utils import logging as bars

    had_bars = bars.is_progress_bar_enabled()
    level = logging.root.manager.disable
    bars.disable_progress_bar()
    logging.disable(max(level, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(level)
        if had_bars:
            bars.enable_progress_bar()
