import pytest

from tests.support.backends import rounds_for_few_rows


@pytest.fixture(autouse=True)
def routes_for_many_rows():
    with rounds_for_few_rows():
        yield
