import pytest

from tests.pdp.desk import Desk


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def coder(desk):
    return desk.session()
