from tests.admin.conftest import office, page, world

__all__ = ["office", "page", "world"]
