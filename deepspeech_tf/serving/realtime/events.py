"""Reading the client's events, and the form of the server's."""

import json
import secrets
from typing import Any

Event = dict[str, Any]


class BadEvent(Exception):
    """The client's mistake. It is answered with an error event, and the session goes on."""

    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.code, self.param = code, param


def parsed(message: str | bytes) -> Event:
    try:
        found = json.loads(message)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        cure = "Send each event as a JSON object, with audio in Base64 inside it."
        raise BadEvent("invalid_json", cure)
    return found


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"


def event(kind: str, /, **fields: Any) -> Event:
    return {"type": kind, "event_id": new_id("event"), **fields}


def error_event(
    code: str,
    message: str,
    param: str | None = None,
    *,
    cause: object = None,
    kind: str = "invalid_request_error",
) -> Event:
    """`cause` is the `event_id` that the client gave to the event at fault."""
    cause = cause if isinstance(cause, str) else None
    error = {"type": kind, "code": code, "message": message, "param": param, "event_id": cause}
    return event("error", error=error)
