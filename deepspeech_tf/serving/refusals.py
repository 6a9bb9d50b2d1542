"""Errors in the form that OpenAI's clients read."""

import json

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response

_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Refusal(HTTPException):
    """`code` is a fixed name for programs, and `param` the form field at fault."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(status, message, _HEADERS.get(status))
        self.code, self.param = code, param


async def error_response(_: HTTPConnection, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        error = Refusal(500, "internal_error", "The server failed: its log says why.")
    status = error.status_code
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    param, code = (error.param, error.code) if isinstance(error, Refusal) else (None, None)
    body = {"error": {"message": error.detail, "type": kind, "param": param, "code": code}}
    return Response(json.dumps(body), status, error.headers, "application/json")
