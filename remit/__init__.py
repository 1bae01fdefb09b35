"""Remit keeps AI agents within the authority a person gave them."""

# Every command and hook imports this package, so it loads nothing, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from remit.sdk.client import Decision
    from remit.sdk.errors import RemitError, Unreachable
    from remit.sdk.session import Denied, Session
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'remit' has no attribute {name!r}")
        from remit.sdk import errors, session

        return getattr(errors, name, None) or getattr(session, name)


__all__ = ["Decision", "Denied", "RemitError", "Session", "Unreachable"]
