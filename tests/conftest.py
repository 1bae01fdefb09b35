import os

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


@pytest.fixture(autouse=True)
def usual_import_path():
    """A gateway in this process sets this for its workers. Other programs must not inherit it."""
    yield
    os.environ.pop("PYTHONSAFEPATH", None)
