from tests.enforce.conftest import coder, world

__all__ = ["coder", "world"]
