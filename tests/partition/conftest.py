import pytest


@pytest.fixture(autouse=True)
def bounds_for_small_tables_too(monkeypatch):
    """These tests' tables stand for large ones."""
    monkeypatch.setattr("gpuclust.ops.cpu.partition._FEWEST_CELLS_FOR_BOUNDS", 0)
