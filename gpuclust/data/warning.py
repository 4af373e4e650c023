"""Warnings from deep inside a call."""

import inspect
import warnings

_INNER = ("gpuclust", "sklearn", "contextlib")


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however many estimators wrap the one that has the news."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _INNER:
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
