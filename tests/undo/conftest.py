import pytest

from tests.undo.desk import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path.resolve())
