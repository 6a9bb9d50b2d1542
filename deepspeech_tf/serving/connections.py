"""Closing connections that hold a file descriptor and make no request."""

import asyncio
import os
from typing import ClassVar

from uvicorn.protocols.http.h11_impl import H11Protocol

from deepspeech_tf.serving.uploads import SLOWEST_BYTES_PER_SECOND

_IDLE_SECONDS = 10.0
_DESCRIPTORS = min(os.sysconf("SC_OPEN_MAX"), 16384)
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
