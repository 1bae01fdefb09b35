import pytest

from remit.host.rests import arrivals

pytest_plugins = [
    "tests.support.databases",
    "tests.support.browser",
    "tests.support.running",
    "tests.support.provider",
]


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def no_earlier_neighbours():
    """Or the last test's sessions would decide how this one's work is scheduled."""
    arrivals.__init__()
