"""One client's session: its events in, the server's out. It knows nothing of sockets."""

import base64
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.live.stream import Caption, Stream
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.serving.realtime.events import (
    BadEvent,
    Event,
    Items,
    error_event,
    event,
    new_id,
    parsed,
)
from deepspeech_tf.serving.realtime.settings import KEYWORDS_PARAM, AudioInput, SessionSettings
from deepspeech_tf.serving.settings import ServeConfig
from deepspeech_tf.serving.uploads import with_keywords
from deepspeech_tf.speech.turns import PauseRule

_SECONDS_AT_A_TIME = 5  # Of a long append, so that its first words do not wait for its last.


class Session:
    """Its generators run the model, so they belong on a worker thread, one step at a time."""

    def __init__(
        self,
        transcriber: Transcriber,
        config: ServeConfig,
        model_name: str,
        *,
        on_audio: Callable[[float], None] = lambda seconds: None,
    ) -> None:
        self._rate, self._max_seconds = transcriber.sample_rate, config.max_audio_seconds
        self._transcriber, self._on_audio = transcriber, on_audio
        self.can_stream = transcriber.spec.model.can_stream
        self._id = new_id("sess")
        self._settings = SessionSettings(model_name, PauseRule(config.pause_seconds))
        self._queued = bytearray()
        self._input = AudioInput(self._settings.audio_format, self._rate)
        self._stream = Stream(transcriber, self._settings.pause_rule)
        self._turns = self._stream.turns
        self._items = Items()

    def greeting(self) -> Event:
        return self._description("created")

    def answer(self, messages: Iterable[str | bytes]) -> Iterator[Event]:
        """Appends that have queued up are taken together, which lets a busy server catch up."""
        for message in messages:
            request: Event = {}
            try:
                request = parsed(message)
                if request.get("type") == "input_audio_buffer.append":
                    self._append(request.get("audio"))
                else:
                    yield from self._take_queued()
                    yield from self._obey(request)
            except BadEvent as error:
                yield from self._take_queued()
                yield error_event(
                    error.code, str(error), error.param, cause=request.get("event_id")
                )
        yield from self._take_queued()

    def finish(self) -> Iterator[Event]:
        """Transcribe the turn that is still open."""
        yield from self._flush_input()
        if self._turns.is_in_turn:
            yield from self._events(self._stream.commit())

    def _obey(self, request: Event) -> Iterator[Event]:
        match request.get("type"):
            case "input_audio_buffer.commit":
                yield from self._flush_input()
                if not self._turns.uncommitted_samples:
                    message = "There is no audio to commit: append some first."
                    raise BadEvent("input_audio_buffer_commit_empty", message)
                yield from self._events(self._stream.commit())
            case "input_audio_buffer.clear":
                yield from self._flush_input()
                self._stream.drop_turn()
                yield event("input_audio_buffer.cleared")
            case "session.update":
                yield from self._adopt(self._settings.updated(request.get("session")))
                yield self._description("updated")
            case _:
                message = (
                    "This server only transcribes: send session.update, or "
                    "input_audio_buffer.append, .commit or .clear."
                )
                raise BadEvent("invalid_value", message, "type")

    def _append(self, audio: object) -> None:
        try:
            data = base64.b64decode(audio, validate=True)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            message = "audio must be a string of raw samples in Base64."
            raise BadEvent("invalid_value", message, "audio") from None
        seconds = (len(self._queued) + len(data)) / self._settings.audio_format.bytes_per_second
        seconds += self._turns.uncommitted_samples / self._rate
        if seconds > self._max_seconds and not self._settings.finds_pauses:
            message = (
                f"This audio was dropped, as a turn holds at most {self._max_seconds:g} seconds: "
                "commit sooner, or raise the server's --max_audio_seconds."
            )
            raise BadEvent("audio_too_long", message, "audio")
        self._queued += data

    def _adopt(self, settings: SessionSettings) -> Iterator[Event]:
        if settings.keywords != self._settings.keywords:
            try:
                self._stream.decode_with(with_keywords(self._transcriber, settings.keywords))
            except UserError as error:
                raise BadEvent("invalid_value", str(error), KEYWORDS_PARAM) from None
        old, self._settings = self._settings, settings
        if settings.audio_format != old.audio_format:
            yield from self._flush_input()
        self._turns.rule = settings.pause_rule if settings.finds_pauses else None

    def _take_queued(self) -> Iterator[Event]:
        size = _SECONDS_AT_A_TIME * self._settings.audio_format.bytes_per_second
        while piece := bytes(self._queued[:size]):
            del self._queued[:size]
            yield from self._take(self._input.feed(piece))

    def _flush_input(self) -> Iterator[Event]:
        """The resampler holds back the last moment until it knows what follows."""
        rest = self._input.finish()
        self._input = AudioInput(self._settings.audio_format, self._rate)
        yield from self._take(rest)

    def _take(self, samples: np.ndarray) -> Iterator[Event]:
        self._on_audio(len(samples) / self._rate)
        return self._events(self._stream.follow(samples))

    def _events(self, captions: Iterable[Caption]) -> Iterator[Event]:
        for caption in captions:
            yield from self._items.events(caption, self._settings.include)

    def _description(self, happening: str) -> Event:
        return event(f"session.{happening}", session=self._settings.described(self._id))
