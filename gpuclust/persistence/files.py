"""`save` and `load`."""

import os
from pathlib import Path
from typing import Any, BinaryIO

from sklearn.utils.validation import check_is_fitted

import gpuclust
from gpuclust.estimator import Model
from gpuclust.io.atomic import replacing
from gpuclust.persistence import registry
from gpuclust.persistence.archive import Archive, OversizedError, write_archive
from gpuclust.persistence.decoding import UnknownTypeError, decode
from gpuclust.persistence.encoding import Encoder

_FORMAT = "gpuclust model"


class _NewerError(ValueError):
    pass


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a file that holds no code, and that later releases can read.

    The file appears whole or not at all, and replaces an earlier one of that name.

    Parameters
    ----------
    model : estimator
        Any of gpuclust's, fitted on any device.
    path : str or path-like
        The usual suffix is ``.gpuclust``.

    Raises
    ------
    ValueError
        If the model is not fitted, or holds a function or another library's estimator.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from gpuclust import KMeans
    >>> model = KMeans(2, init=[[0], [9]]).fit([[0], [1], [8], [9]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, pathlib.Path(folder, "model.gpuclust"))
    ...     load(pathlib.Path(folder, "model.gpuclust")).cluster_centers_.tolist()
    [[0.5], [8.5]]
    """
    name = registry.name_of(type(model))
    path = Path(path).expanduser()
    if name not in registry.ESTIMATORS:
        kind = f"{type(model).__module__}.{type(model).__qualname__}"
        raise ValueError(f"save(model, path) takes one of gpuclust's own estimators, not a {kind}")
    check_is_fitted(model)
    encoder = Encoder()
    document = {
        "format": _FORMAT,
        "version": registry.VERSION,
        "release": gpuclust.__version__,
        "model": encoder.encode(model, name),
    }
    with replacing(path) as scratch, scratch.open("wb") as file:
        write_archive(file, document, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote, with this release or an earlier one.

    Nothing in the file is run or unpickled, and no GPU is needed.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator
        Fitted, with its arrays in NumPy.

    Raises
    ------
    ValueError
        If the file is no model, is damaged, has fields that disagree, is over the size limit, or
        needs a later release.
    MemoryError
        If the model would not fit in the free memory.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from gpuclust import KMeans
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.gpuclust")
    ...     save(KMeans(2, init=[[0], [9]]).fit([[0], [1], [8], [9]]), path)
    ...     load(path).predict([[2], [7]]).tolist()
    [0, 1]
    """
    with Path(path).expanduser().open("rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not a model file; `save` and --save write those")
        try:
            return _read(file)
        except (OversizedError, _NewerError) as error:
            raise ValueError(f"{path}: {error}") from None
        except (MemoryError, ImportError):
            raise
        except Exception as error:  # damage can surface in any of the libraries that rebuild it
            cause = f"{type(error).__name__}: {error!s:.200}"
            raise ValueError(f"{path} is damaged, or is not a model file ({cause})") from error


def _read(file: BinaryIO) -> Any:
    archive = Archive(file)
    document = archive.document()
    version = document["version"]
    if document["format"] != _FORMAT or type(version) is not int or version < 1:
        raise ValueError("its format is another")
    advice = (
        f"it was written by gpuclust {document.get('release')!r:.30}, and this is "
        f"{gpuclust.__version__!r}; upgrade gpuclust"
    )
    if version > registry.VERSION:
        raise _NewerError(f"the file has the newer format {version}: {advice}")
    try:
        model = decode(document["model"], archive.take_array)
    except UnknownTypeError as error:
        raise _NewerError(f"the file holds an unknown {error.args[0]!r:.60}: {advice}") from None
    if registry.name_of(type(model)) not in registry.ESTIMATORS:
        raise ValueError("it holds no estimator")
    check_is_fitted(model)
    return model
