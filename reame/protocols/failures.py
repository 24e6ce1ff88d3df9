"""Errors as OpenAI's status codes and bodies."""

import logging

from reame.errors import Cancelled, Conflict, InvalidRequest, NotFound, Overloaded, ReameError, Unavailable
from reame.service.events import Json

log = logging.getLogger(__name__)


class TooLarge(InvalidRequest):
    pass


class Unauthorized(InvalidRequest):
    pass


class Forbidden(InvalidRequest):
    pass


# The first that matches.
_STATUSES: tuple[tuple[type[Exception], int, str], ...] = (
    (Unauthorized, 401, "authentication_error"),
    (Forbidden, 403, "permission_error"),
    (NotFound, 404, "invalid_request_error"),
    (Conflict, 409, "invalid_request_error"),
    (TooLarge, 413, "invalid_request_error"),
    (InvalidRequest, 400, "invalid_request_error"),
    (Overloaded, 429, "rate_limit_error"),
    (Cancelled, 499, "cancelled"),
    (Unavailable, 503, "server_error"),
    (Exception, 500, "server_error"),
)


def error_body(message: str, kind: str, param: str | None = None, code: str | None = None) -> Json:
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


def describe(error: Exception) -> tuple[int, Json]:
    status, kind = next((status, kind) for cause, status, kind in _STATUSES if isinstance(error, cause))
    if not isinstance(error, ReameError):
        log.error("unexpected failure", exc_info=error)
        return status, error_body("An internal error occurred. The server's log has the details.", kind)
    details = (error.param, error.code) if isinstance(error, InvalidRequest) else ()
    return status, error_body(str(error) or "The request was cancelled.", kind, *details)
