"""What can go wrong in asking the gateway. Whichever it is, the tool must not run."""


class RemitError(Exception):
    """No decision could be had."""


class Unreachable(RemitError):
    """The gateway did not answer."""


class Rejected(RemitError):
    """The gateway answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
