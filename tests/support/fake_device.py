"""Let numba-cuda compile where there is no driver to ask about the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock


@contextmanager
def fake_device(capability: tuple[int, int]) -> Iterator[None]:
    """Report a device of that compute capability."""
    device = SimpleNamespace(compute_capability=capability)
    context = SimpleNamespace(device=device)
    with (
        mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device),
        mock.patch("numba.cuda.cudadrv.devices.get_context", return_value=context),
    ):
        yield
