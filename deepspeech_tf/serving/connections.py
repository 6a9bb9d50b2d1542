"""Closing connections that hold a file descriptor and make no request, or read no reply."""

import asyncio
import os
import sys
from typing import Any, ClassVar

from starlette.status import WS_1009_MESSAGE_TOO_BIG
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.exceptions import PayloadTooBig

from deepspeech_tf.serving.uploads import SLOWEST_BYTES_PER_SECOND

_IDLE_SECONDS = 10.0
_UNREAD_SECONDS = 30.0
_DESCRIPTORS = 16384
if sys.platform != "win32":  # There, sockets do not count against a limit on files.
    _DESCRIPTORS = min(os.sysconf("SC_OPEN_MAX"), _DESCRIPTORS)
_MAX_IDLE = _DESCRIPTORS // 4
# asyncio accepts this many in one turn, and an eviction frees a descriptor four turns later.
BACKLOG = _DESCRIPTORS // 8


class Connection(H11Protocol):
    """Is idle until a request's headers are whole, and again once the reply is written.

    uvicorn's own timer starts only after a reply, and a single byte stops it for good.
    """

    _idle: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}  # The oldest comes first.
    _bytes_received = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_idling()
        while len(self._idle) > _MAX_IDLE:
            next(iter(self._idle))._evict()

    def data_received(self, data: bytes) -> None:
        self._bytes_received += len(data)
        super().data_received(data)

    def handle_events(self) -> None:
        super().handle_events()
        if self.cycle and not self.cycle.response_complete and not self.flow.write_paused:
            self._stop_idling()

    def handle_websocket_upgrade(self, event: Any) -> None:
        self._stop_idling()
        super().handle_websocket_upgrade(event)

    def on_response_complete(self) -> None:
        if self in self.connections:
            self._start_idling()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_idling()
        super().connection_lost(exc)

    def _start_idling(self) -> None:
        self._stop_idling()
        self._idle[self] = self.loop.call_later(_IDLE_SECONDS, self._time_out, self._progress())

    def _stop_idling(self) -> None:
        if timer := self._idle.pop(self, None):
            timer.cancel()

    def _progress(self) -> int:
        return self._bytes_received - self.transport.get_write_buffer_size()

    def _time_out(self, progress_before: int) -> None:
        # A client may still be reading a long reply, or sending an upload that was refused.
        if self._progress() - progress_before >= SLOWEST_BYTES_PER_SECOND * _IDLE_SECONDS:
            self._start_idling()
        else:
            self._evict()

    def _evict(self) -> None:
        self._stop_idling()
        self.transport.abort()


class LiveConnection(WebSocketsSansIOProtocol):
    """Is dropped if the client stops reading, since no close frame could then reach it."""

    _unread: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport.set_write_buffer_limits(0)  # Pause as soon as the kernel takes no more.

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread = self.loop.call_later(_UNREAD_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._unread:
            self._unread.cancel()

    def data_received(self, data: bytes) -> None:
        if not self.disconnected:
            super().data_received(data)

    def handle_parser_exception(self) -> None:
        """Closing on the rest of a large message would reset the connection, and lose the code."""
        if self.close_sent or not isinstance(self.conn.parser_exc, PayloadTooBig):
            super().handle_parser_exception()
            return
        self.close_sent = self.disconnected = True
        self.queue.put_nowait({"type": "websocket.disconnect", "code": WS_1009_MESSAGE_TOO_BIG})
        self.transport.write(b"".join(self.conn.data_to_send()))
        self.transport.write_eof()
        self.close_timer = self.loop.call_later(_IDLE_SECONDS, self.transport.abort)

    def shutdown(self) -> None:
        """uvicorn would close at once. `Streams.stop` first sends the words that are still due."""
