import pytest

from tests.support.backends import no_shortcuts_for_few_rows


@pytest.fixture(autouse=True)
def routes_for_many_rows():
    with no_shortcuts_for_few_rows():
        yield
