"""The status and the words for each way a request can fail, shared by pages and the API."""

from msgspec import Struct
from starlette.exceptions import HTTPException

from remit.admin.forms import Mistake
from remit.admin.rights import Forbidden, Unauthenticated
from remit.errors import NotFound, Refused, Unavailable
from remit.pdp.config.problems import Invalid, Problem

STATUSES: dict[type[Exception], int] = {
    Mistake: 400,
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Refused: 409,
    Invalid: 422,
    Unavailable: 503,
}
EXPECTED: tuple[type[Exception], ...] = (HTTPException, *STATUSES)
NOT_FOUND = "There is nothing at this address, or it is not yours to see."


class Failure(Struct):
    error: str
    problems: list[Problem]


def explain(error: Exception) -> tuple[int, Failure]:
    if isinstance(error, HTTPException):
        return error.status_code, Failure(
            NOT_FOUND if error.status_code == 404 else error.detail, []
        )
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    problems = error.problems if isinstance(error, Invalid) else []
    return status, Failure(str(error) or NOT_FOUND, problems)
