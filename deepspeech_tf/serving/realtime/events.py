"""Reading the client's events, and making the server's."""

import json
import secrets
from collections.abc import Collection, Iterator
from typing import Any

from deepspeech_tf.decoding.words import Transcript
from deepspeech_tf.inference.live.stream import Caption, Delta
from deepspeech_tf.serving.replies import Event, logprobs, marked_words
from deepspeech_tf.speech.turns import TurnEnd, TurnStart

LOGPROBS = "item.input_audio_transcription.logprobs"
WORDS = "item.input_audio_transcription.words"
_BUFFER = "input_audio_buffer"
_TRANSCRIPTION = "conversation.item.input_audio_transcription"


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


class Items:
    def __init__(self) -> None:
        self._id = ""
        self._previous_id: str | None = None
        self._start = self._end = 0.0

    def events(self, caption: Caption, include: Collection[str]) -> Iterator[Event]:
        match caption:
            case TurnStart(seconds, is_detected):
                self._id, self._start = new_id("item"), seconds
                if is_detected:
                    yield self._event(f"{_BUFFER}.speech_started", audio_start_ms=_ms(seconds))
            case Delta(text):
                yield self._event(f"{_TRANSCRIPTION}.delta", content_index=0, delta=text)
            case TurnEnd(seconds, is_detected):
                self._end = seconds
                if is_detected:
                    yield self._event(f"{_BUFFER}.speech_stopped", audio_end_ms=_ms(seconds))
                yield from self._committed()
            case Transcript():
                yield self._completed(caption, include)

    def _committed(self) -> Iterator[Event]:
        previous, self._previous_id = self._previous_id, self._id
        yield self._event(f"{_BUFFER}.committed", previous_item_id=previous)
        item = {
            "id": self._id,
            "object": "realtime.item",
            "type": "message",
            "role": "user",
            "status": "completed",
            "content": [{"type": "input_audio", "transcript": None}],
        }
        for stage in ("added", "done"):
            yield event(f"conversation.item.{stage}", previous_item_id=previous, item=item)

    def _completed(self, transcript: Transcript, include: Collection[str]) -> Event:
        completed = self._event(
            f"{_TRANSCRIPTION}.completed",
            content_index=0,
            transcript=transcript.text,
            usage={"type": "duration", "seconds": round(self._end - self._start, 3)},
        )
        if LOGPROBS in include:
            completed["logprobs"] = logprobs(transcript.words)
        if WORDS in include:
            completed["words"] = marked_words(transcript.words)
        return completed

    def _event(self, kind: str, **fields: object) -> Event:
        return event(kind, item_id=self._id, **fields)


def _ms(seconds: float) -> int:
    return round(1000 * seconds)
