"""What can go wrong, in terms that can be shown to people."""


class Unavailable(Exception):
    def __init__(self, cause: str = "Remit cannot reach its database") -> None:
        super().__init__(f"{cause}, so nothing was done. Try again shortly.")
        self.cause = cause


class NotFound(Exception):
    """Missing, or not the asker's to see: both get this answer."""


class Refused(Exception):
    """Understood, but not allowed or no longer possible. The message says why."""
