"""The live connections: how many there are, and how each one runs and ends."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from starlette.status import WS_1000_NORMAL_CLOSURE, WS_1001_GOING_AWAY, WS_1011_INTERNAL_ERROR
from starlette.websockets import WebSocket, WebSocketDisconnect

from deepspeech_tf.inference.transcriber import Cancelled
from deepspeech_tf.serving.realtime.events import Event, error_event
from deepspeech_tf.serving.realtime.session import Session
from deepspeech_tf.serving.refusals import Refusal, internal_error
from deepspeech_tf.serving.settings import ServeConfig
from deepspeech_tf.startup import usable_cores

log = logging.getLogger(__name__)

_PROTOCOL = "realtime"
_STOPPING = "The server is stopping: connect again shortly."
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


class Streams:
    """Any thread may call `stop` and `abandon`."""

    def __init__(self, config: ServeConfig) -> None:
        self._max_streams, self._idle_seconds = config.max_streams, config.max_idle_seconds
        # A thread for each, as one that waits for its batch must not hold up another's audio.
        self._threads = ThreadPoolExecutor(config.max_streams, thread_name_prefix="stream")
        # Streaming models wait for no batch, and more threads would only fight over the GIL.
        self._few_threads = ThreadPoolExecutor(max(usable_cores(), 2), thread_name_prefix="stream")
        self._open: dict[Backlog, asyncio.Timeout] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_stopping = False

    def __len__(self) -> int:
        return len(self._open)

    def stop(self) -> None:
        """Have each stream transcribe what it has received, and close."""
        self._is_stopping = True
        self._end_all(at_once=False)

    def abandon(self) -> None:
        self._end_all(at_once=True)

    async def serve(self, websocket: WebSocket, session: Session) -> None:
        self._loop = asyncio.get_running_loop()
        if self._is_stopping:
            raise Refusal(503, "shutting_down", _STOPPING)
        if len(self._open) >= self._max_streams:
            message = "The server is full: try again shortly, or raise its --max_streams."
            raise Refusal(429, "too_many_streams", message)
        with contextlib.suppress(WebSocketDisconnect, OSError):
            code, last_word = await self._hold(websocket, session)
            await _send(websocket, last_word)
            await websocket.close(code, last_word["error"]["code"])

    async def _hold(self, websocket: WebSocket, session: Session) -> tuple[int, Event]:
        """Hold one of the `--max_streams` places. Returns why the server is giving it up."""
        backlog = Backlog()
        try:
            async with asyncio.timeout(None) as self._open[backlog]:
                is_offered = _PROTOCOL in websocket.scope["subprotocols"]
                await websocket.accept(_PROTOCOL if is_offered else None)
                await _send(websocket, session.greeting())
                went_idle = await self._converse(websocket, session, backlog)
            if went_idle:
                message = (
                    f"Nothing came for {self._idle_seconds:g} seconds: connect again, or raise the "
                    "server's --max_idle_seconds."
                )
                return WS_1000_NORMAL_CLOSURE, error_event("idle_timeout", message)
        except (TimeoutError, Cancelled):
            pass
        except (WebSocketDisconnect, OSError):
            raise
        except Exception:
            log.exception("A live stream failed.")
            failure = internal_error()
            return WS_1011_INTERNAL_ERROR, error_event(
                failure.code, failure.detail, kind="server_error"
            )
        finally:
            del self._open[backlog]
        return WS_1001_GOING_AWAY, error_event("shutting_down", _STOPPING, kind="server_error")

    async def _converse(self, websocket: WebSocket, session: Session, backlog: Backlog) -> bool:
        """Returns true if the client went idle, and false if the server is stopping."""
        reading = asyncio.create_task(backlog.fill(websocket))
        reading.add_done_callback(lambda _: backlog.close())
        threads = self._few_threads if session.can_stream else self._threads
        try:
            while messages := await backlog.take(self._idle_seconds):
                await self._send_each(websocket, session.answer(messages), reading, threads)
            await self._send_each(websocket, session.finish(), reading, threads)
            return not backlog.is_closed
        finally:
            if not reading.cancel():
                reading.result()

    async def _send_each(
        self,
        websocket: WebSocket,
        events: Iterator[Event],
        reading: asyncio.Task[None],
        threads: ThreadPoolExecutor,
    ) -> None:
        while not (reading.done() and reading.exception()):  # No one is left to work for.
            event = await asyncio.wrap_future(threads.submit(next, events, None))
            if event is None:
                return
            await _send(websocket, event)

    def _end_all(self, *, at_once: bool) -> None:
        def end() -> None:
            for backlog, deadline in self._open.items():
                backlog.close()
                if at_once and deadline.when() is None:
                    deadline.reschedule(0)

        if self._loop:
            with contextlib.suppress(RuntimeError):  # The last connection has just closed.
                self._loop.call_soon_threadsafe(end)


async def _send(websocket: WebSocket, event: Event) -> None:
    # Escaped to ASCII, since a string that a client gave may hold half a surrogate pair.
    await websocket.send_text(json.dumps(event))
