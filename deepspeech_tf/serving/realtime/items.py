"""Captions as the API's events, where each turn is an item of a conversation."""

import math
from collections.abc import Iterator

from deepspeech_tf.decoding.transcript import Transcript
from deepspeech_tf.inference.live.captions import Caption, Delta
from deepspeech_tf.inference.live.turns import TurnEnd, TurnStart
from deepspeech_tf.serving.realtime.events import Event, event, new_id
from deepspeech_tf.serving.replies import LEAST_CONFIDENCE

_BUFFER = "input_audio_buffer"
_TRANSCRIPTION = "conversation.item.input_audio_transcription"


class Items:
    def __init__(self) -> None:
        self._id = ""
        self._previous_id: str | None = None
        self._start = self._end = 0.0

    def events(self, caption: Caption, *, logprobs: bool, as_beta: bool) -> Iterator[Event]:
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
                yield from self._committed(as_beta)
            case Transcript():
                yield self._completed(caption, logprobs)

    def _committed(self, as_beta: bool) -> Iterator[Event]:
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
        for stage in ["created"] if as_beta else ["added", "done"]:
            yield event(f"conversation.item.{stage}", previous_item_id=previous, item=item)

    def _completed(self, transcript: Transcript, logprobs: bool) -> Event:
        completed = self._event(
            f"{_TRANSCRIPTION}.completed",
            content_index=0,
            transcript=transcript.text,
            usage={"type": "duration", "seconds": round(self._end - self._start, 3)},
        )
        if logprobs:
            completed["logprobs"] = [
                {
                    "token": word.word,
                    "bytes": list(word.word.encode()),
                    "logprob": round(math.log(max(word.confidence, LEAST_CONFIDENCE)), 4),
                }
                for word in transcript.words
            ]
        return completed

    def _event(self, kind: str, **fields: object) -> Event:
        return event(kind, item_id=self._id, **fields)


def _ms(seconds: float) -> int:
    return round(1000 * seconds)
