"""The threads of BLAS and LAPACK, whose last bits depend on how many there are."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  # SciPy has a BLAS of its own, which must be loaded to be found
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@cache  # finding them takes longer than a small M step
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit holds for the whole process: the first thread in sets it, the last lifts it."""
    global _holders
    with _lock:
        if not _holders:
            _limit.callback(_pools().limit(limits=1).restore_original_limits)
            _let_other_threads_set_limits()
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
                _let_other_threads_set_limits()


def _let_other_threads_set_limits() -> None:
    """Once a thread has set a limit, threadpoolctl 3.8 ignores all others until it leaves one."""
    with _pools().limit():
        pass
