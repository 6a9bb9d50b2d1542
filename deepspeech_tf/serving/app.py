"""The routes, and the way of a request through them."""

import asyncio
import contextlib
import functools
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Send
from starlette.websockets import WebSocket

from deepspeech_tf.artifacts.export_folder import find_version
from deepspeech_tf.data.audio import AudioError, AudioTooLong, load_audio
from deepspeech_tf.decoding.words import Transcript
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.live.stream import EmissionStream
from deepspeech_tf.inference.long_audio.emissions import Emissions
from deepspeech_tf.inference.transcriber import Cancelled, Transcriber
from deepspeech_tf.serving import page
from deepspeech_tf.serving.event_stream import EventStream
from deepspeech_tf.serving.realtime.session import Session
from deepspeech_tf.serving.realtime.streams import Streams
from deepspeech_tf.serving.refusals import (
    Refusal,
    error_body,
    error_response,
    internal_error,
    require_known_origin,
    require_token,
)
from deepspeech_tf.serving.replies import Event, reply, streamed
from deepspeech_tf.serving.settings import ServeConfig
from deepspeech_tf.serving.uploads import Upload, read_upload, with_keywords, within_limits
from deepspeech_tf.speech.voices import Voices

log = logging.getLogger(__name__)

_CLIENT_LEFT = 499  # As nginx counts it. No one is there to read the reply.
_LEAST_WORKERS = 4
# With Retry-After, the two retries of OpenAI's clients then outlast a load of over a minute.
_WAIT_FOR_MODEL_SECONDS, _POLL_SECONDS = 20.0, 0.05


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        ours: dict[str, Any] = {"namespace": "deepspeech", "registry": self._registry}
        self.requests = Counter("requests", "Transcription requests.", ["status"], **ours)
        self.requests_held = Gauge("requests_held", "Requests waiting or in work.", **ours)
        self.streams_open = Gauge("streams_open", "Live connections.", **ours)
        self.request_seconds = Histogram(
            "request_seconds",
            "Time from a request's headers to its transcript.",
            buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120),
            **ours,
        )
        self.audio_seconds = Counter("audio_seconds", "Audio transcribed.", **ours)
        self.batch_clips = Histogram(
            "batch_clips",
            "Clips in each call of the model.",
            buckets=(1, 2, 4, 8, 16, 32, 64, 128, 256),
            **ours,
        )

    async def page(self, _: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)


class Service:
    """`app` answers at once. Requests for a transcript wait a while for `load` to finish."""

    def __init__(self, config: ServeConfig, token: str) -> None:
        self.config, self._token = config, token
        self._model_card = _model_card(config.export_dir)
        self._metrics = Metrics()
        self._transcriber: Transcriber | None = None
        self._held: dict[asyncio.Timeout, asyncio.AbstractEventLoop] = {}
        self._abandoned = False
        self._metrics.requests_held.set_function(lambda: len(self._held))
        # A thread for each request in work: enough to fill a batch. The rest wait undecoded.
        workers = max(config.batch_size, _LEAST_WORKERS)
        self._threads = ThreadPoolExecutor(workers, thread_name_prefix="request")
        self._free_threads = asyncio.Semaphore(workers)
        self.streams = Streams(config)
        self._metrics.streams_open.set_function(lambda: len(self.streams))
        cors = Middleware(
            CORSMiddleware,
            allow_origins=config.allowed_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After"],
        )
        self.app = Starlette(
            routes=[
                Route("/v1/audio/transcriptions", self._transcriptions, methods=["POST"]),
                WebSocketRoute("/v1/realtime", self._realtime),
                Route("/v1/models", self._models),
                Route("/", page.asset),
                Route("/page/save", self._save, methods=["POST"]),
                Route("/page/{name}", page.asset),
                Route("/healthz", self._health),
                Route("/metrics", self._metrics.page),
            ],
            middleware=[cors] if config.allowed_origins else [],
            exception_handlers={HTTPException: error_response, Exception: error_response},
        )

    def load(self) -> None:
        """Load the model and run it once, so that no request pays for its first call."""
        on_batch = self._metrics.batch_clips.observe
        transcriber = Transcriber(self.config, self.config, on_batch=on_batch)
        noise = np.random.default_rng(0).normal(0, 0.1, transcriber.sample_rate).astype(np.float32)
        transcriber.decode(Emissions(0, 1, transcriber.model.log_probs([noise])[0]))
        if transcriber.spec.model.can_stream:
            EmissionStream(transcriber).feed(noise)
        self._transcriber = transcriber

    def abandon(self) -> None:
        """Answer 503 to every request in hand, whatever it waits for. Any thread may call this."""
        self._abandoned = True
        if self._transcriber:
            self._transcriber.cancel()  # Busy threads would starve the one that sends replies.
        self.streams.abandon()
        for deadline, loop in self._held.copy().items():
            with contextlib.suppress(RuntimeError):  # The last request has just been answered.
                loop.call_soon_threadsafe(self._expire, deadline)

    def _expire(self, deadline: asyncio.Timeout) -> None:
        if deadline in self._held and deadline.when() is None:
            deadline.reschedule(0)

    async def _health(self, _: Request) -> Response:
        if self._transcriber is None:
            return JSONResponse({"status": "loading"}, 503)
        return JSONResponse({"status": "ready"})

    async def _models(self, request: Request) -> Response:
        require_token(request, self._token)
        return JSONResponse({"object": "list", "data": [self._model_card]})

    async def _realtime(self, websocket: WebSocket) -> None:
        require_known_origin(websocket, self.config.allowed_origins)
        require_token(websocket, self._token)
        session = Session(
            self._loaded(),
            self.config,
            self._model_card["id"],
            on_audio=self._metrics.audio_seconds.inc,
        )
        await self.streams.serve(websocket, session)

    def _loaded(self) -> Transcriber:
        if self._transcriber is None:
            raise Refusal(503, "loading", "The model is still loading: try again shortly.")
        return self._transcriber

    async def _once_loaded(self) -> Transcriber:
        deadline = time.monotonic() + _WAIT_FOR_MODEL_SECONDS
        while self._transcriber is None and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        return self._loaded()

    async def _save(self, request: Request) -> Response:
        require_token(request, self._token)
        async with self._place():
            body = await within_limits(request, page.MAX_SAVED_MEGABYTES).body()
            return await asyncio.to_thread(page.saved, body)

    async def _transcriptions(self, request: Request) -> ASGIApp:
        """The work is done as the reply is sent, so that a stream keeps its place to the end."""
        return lambda _, __, send: self._counted(request, send)

    async def _counted(self, request: Request, send: Send) -> None:
        started, status, events = time.monotonic(), 500, EventStream(request, send)
        response: ASGIApp
        try:
            response = await self._admit(request, events)
            status = 200
            self._metrics.request_seconds.observe(time.monotonic() - started)
        except ClientDisconnect:
            status = _CLIENT_LEFT
            response = events.end if events.has_begun else Response(status_code=status)
        except Exception as error:
            refusal = error if isinstance(error, HTTPException) else internal_error()
            status = refusal.status_code
            if not events.has_begun:
                raise
            if refusal is not error:
                log.exception("A streamed transcription failed.")
            response = functools.partial(events.end, last=error_body(refusal))
        finally:
            self._metrics.requests.labels(status).inc()
        await response(request.scope, request.receive, send)

    async def _admit(self, request: Request, events: EventStream) -> ASGIApp:
        require_token(request, self._token)
        async with self._place(), read_upload(request, self.config.max_upload_megabytes) as upload:
            transcriber = await self._once_loaded()
            async with self._free_threads:
                if await request.is_disconnected():
                    raise ClientDisconnect
                answer = await self._in_thread(self._answer, transcriber, upload)
                if isinstance(answer, Response):
                    return answer
                while event := await self._in_thread(next, answer, None):
                    await events.send(event)
                return events.end

    async def _in_thread(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.wrap_future(self._threads.submit(function, *arguments))

    @contextlib.asynccontextmanager
    async def _place(self) -> AsyncIterator[None]:
        """Hold one of the `--max_requests` places, until the end or until `abandon`."""
        if len(self._held) >= self.config.max_requests:
            raise Refusal(429, "queue_full", "The server is full: try again shortly.")
        try:
            async with asyncio.timeout(None) as deadline:
                self._held[deadline] = asyncio.get_running_loop()
                if self._abandoned:
                    raise Cancelled
                yield
        except (TimeoutError, Cancelled):
            message = "The server stopped before it could finish: send the request again."
            raise Refusal(503, "shutting_down", message) from None
        finally:
            del self._held[deadline]

    def _answer(self, transcriber: Transcriber, upload: Upload) -> Response | Iterator[Event]:
        rate, limit = transcriber.sample_rate, self.config.max_audio_seconds
        try:
            transcriber = with_keywords(transcriber, upload.keywords)
        except UserError as error:
            raise Refusal(400, "unsupported_value", str(error), "keywords") from None
        try:
            samples = load_audio(upload.audio.read(), rate, max_seconds=limit)
        except AudioTooLong:
            message = (
                f"The audio is over {limit:g} seconds long: split it, or raise the server's "
                "--max_audio_seconds."
            )
            raise Refusal(413, "audio_too_long", message, "file") from None
        except AudioError as error:
            raise Refusal(400, "invalid_audio", str(error), "file") from None
        voices = Voices(rate) if upload.response_format == "diarized_json" else None
        segments, seconds = transcriber.segments([samples], voices), len(samples) / rate

        def finish(transcript: Transcript) -> Transcript:
            self._metrics.audio_seconds.inc(seconds)
            return voices.labelled(transcript, upload.speakers) if voices else transcript

        if upload.streams:
            return streamed(transcriber.transcribe_in_parts(segments), finish, seconds, upload)
        return reply(finish(transcriber.transcribe(segments)), seconds, upload)


def _model_card(export_dir: str) -> dict[str, Any]:
    """The model as `/v1/models` lists it. Its name is its folder's, with the version."""
    version = Path(os.path.abspath(find_version(export_dir)))
    name = f"{version.parent.name}-{version.name}" if version.name.isdigit() else version.name
    created = int(version.stat().st_mtime)
    return {"id": name, "object": "model", "created": created, "owned_by": "deepspeech-tf"}
