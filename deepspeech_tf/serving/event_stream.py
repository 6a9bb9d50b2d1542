"""A reply as server-sent events."""

import asyncio
import json

from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Send

from deepspeech_tf.serving.replies import Event

_UNREAD_SECONDS = 30.0
_EVENT_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # Or nginx holds the events back.
]


class EventStream:
    """The headers go with the first event, so an earlier error keeps its status."""

    def __init__(self, request: Request, send: Send) -> None:
        self._request, self._send = request, send
        self.has_begun = False

    async def send(self, event: Event) -> None:
        """Raises ClientDisconnect, which ends the work, if the client has left or reads nothing."""
        if await self._request.is_disconnected():
            raise ClientDisconnect
        if not self.has_begun:
            self.has_begun = True
            await self._send(
                {"type": "http.response.start", "status": 200, "headers": _EVENT_HEADERS}
            )
        try:
            async with asyncio.timeout(_UNREAD_SECONDS):
                await self._send(_body([event], is_last=False))
        except TimeoutError:
            raise ClientDisconnect from None

    async def end(self, *_: object, last: Event | None = None) -> None:
        await self._send(_body([last] if last else [], is_last=True))


def _body(events: list[Event], *, is_last: bool) -> Message:
    content = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    return {"type": "http.response.body", "body": content, "more_body": not is_last}
