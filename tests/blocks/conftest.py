from contextlib import contextmanager
from unittest import mock

import pytest


@pytest.fixture
def small_host():
    """In this context the host seems to have under a megabyte, so the work must be streamed."""
    from gpuclust.rows.host import HostBlocks

    @contextmanager
    def limited():
        with (
            mock.patch("gpuclust.ops.cpu.free_host_memory", return_value=9e5),
            mock.patch.object(HostBlocks, "of_table", wraps=HostBlocks.of_table) as made,
        ):
            yield
        assert made.called

    return limited
