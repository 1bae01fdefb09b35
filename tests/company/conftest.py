from tests.admin.conftest import first_run, office, page, world

__all__ = ["first_run", "office", "page", "world"]
