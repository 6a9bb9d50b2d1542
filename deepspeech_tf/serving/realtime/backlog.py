"""The messages that a connection has read and not yet worked on."""

import asyncio

from starlette.websockets import WebSocket, WebSocketDisconnect

MAX_BYTES = 1 << 20
_BYTES_OF_OVERHEAD = 64  # So that empty messages count too.


class Backlog:
    """When it is full it reads no more, and TCP makes the client wait. Nothing is dropped."""

    def __init__(self) -> None:
        self._messages: list[str | bytes] = []
        self._size = 0
        self._has_news, self._has_room = asyncio.Event(), asyncio.Event()
        self._has_room.set()
        self.is_closed = False

    async def fill(self, websocket: WebSocket) -> None:
        """Read until the client leaves, which raises, or until `close`."""
        while await self._has_room.wait():
            received = await websocket.receive()
            if received["type"] == "websocket.disconnect":
                raise WebSocketDisconnect(received["code"])
            if self.is_closed:
                return
            message = received.get("text") or received.get("bytes") or ""
            self._messages.append(message)
            self._size += len(message) + _BYTES_OF_OVERHEAD
            self._has_news.set()
            if self._size >= MAX_BYTES:
                self._has_room.clear()

    def close(self) -> None:
        self.is_closed = True
        self._has_news.set()

    async def take(self, patience_seconds: float) -> list[str | bytes]:
        """All that waits. It is nothing only after `close`, or if nothing came in time."""
        if not self.is_closed:
            try:
                async with asyncio.timeout(patience_seconds):
                    await self._has_news.wait()
            except TimeoutError:
                pass
        messages, self._messages, self._size = self._messages, [], 0
        self._has_news.clear()
        self._has_room.set()
        return messages
