import pytest


@pytest.fixture
def approximating(monkeypatch):
    """A CPU approximates the graph of a few hundred rows, in small cells."""
    monkeypatch.setattr("gpuclust.ops.cpu.neighbours._MOST_EXACT_ROWS", 500)
    monkeypatch.setattr("gpuclust.ops.cpu.neighbours._ROWS_PER_PROBED_NEIGHBOUR", 1)
    monkeypatch.setattr("gpuclust.kernels.cpu.byte_probes._CELL_SIZE", 40)
    monkeypatch.setattr("gpuclust.kernels.cpu.byte_probes._ROWS_PER_NEIGHBOUR", 4)
