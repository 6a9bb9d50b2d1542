"""Who may use the server, and errors in the form that OpenAI's clients read."""

import hmac
import json
from collections.abc import Collection
from urllib.parse import unquote

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response

_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "10"},
}
# A browser cannot set a WebSocket's headers, so OpenAI's clients offer the key as a subprotocol.
_KEY_PROTOCOL = "openai-insecure-api-key."


class Refusal(HTTPException):
    """`code` is a fixed name for programs, and `param` the form field at fault."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(status, message, _HEADERS.get(status))
        self.code, self.param = code, param


async def error_response(_: HTTPConnection, error: Exception) -> Response:
    error = error if isinstance(error, HTTPException) else internal_error()
    return Response(
        json.dumps(error_body(error)), error.status_code, error.headers, "application/json"
    )


def internal_error() -> Refusal:
    return Refusal(500, "internal_error", "The server failed: its log says why.")


def error_body(error: HTTPException) -> dict[str, object]:
    status = error.status_code
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    param, code = (error.param, error.code) if isinstance(error, Refusal) else (None, None)
    return {"error": {"message": error.detail, "type": kind, "param": param, "code": code}}


def require_token(connection: HTTPConnection, token: str) -> None:
    if not token:
        return
    scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
    offered = [bearer.strip()] if scheme.lower() == "bearer" else []
    for protocol in connection.scope.get("subprotocols", ()):
        if protocol.startswith(_KEY_PROTOCOL):
            key = protocol.removeprefix(_KEY_PROTOCOL)
            offered += [key, unquote(key)]  # A subprotocol cannot hold every character.
    if not any(
        hmac.compare_digest(key.encode(errors="replace"), token.encode()) for key in offered
    ):
        message = "Send the server's token in the header Authorization: Bearer TOKEN."
        raise Refusal(401, "invalid_api_key", message)


def require_known_origin(connection: HTTPConnection, allowed: Collection[str]) -> None:
    """Browsers apply no CORS rule to a WebSocket, so the server must. Programs send no origin."""
    origin = connection.headers.get("origin")
    if origin is None or origin in allowed or "*" in allowed:
        return
    if origin.partition("://")[2].lower() != connection.headers.get("host", "?").lower():
        message = "Pages of another site may not connect: add it to the server's --allowed_origins."
        raise Refusal(403, "origin_not_allowed", message)
