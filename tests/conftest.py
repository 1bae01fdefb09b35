import pytest

pytest_plugins = ["tests.support.databases", "tests.support.browser"]


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
