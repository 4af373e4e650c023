from tests.cli.conftest import gpuclust  # noqa: F401
