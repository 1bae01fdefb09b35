import pytest

pytest_plugins = [
    "tests.support.databases",
    "tests.support.browser",
    "tests.support.running",
    "tests.support.provider",
]


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
