"""Who may use the server: the token, and the sites whose pages may connect."""

import hmac
from collections.abc import Collection
from urllib.parse import unquote

from starlette.requests import HTTPConnection

from deepspeech_tf.serving.refusals import Refusal

# A browser cannot set a WebSocket's headers, so OpenAI's clients offer the key as a subprotocol.
_KEY_PROTOCOL = "openai-insecure-api-key."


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
