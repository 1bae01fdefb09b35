from tests.relay.conftest import rig

__all__ = ["rig"]
