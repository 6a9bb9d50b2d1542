"""What a client can set for its session, and the audio formats that it can send."""

import dataclasses
import functools
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import soundfile

from deepspeech_tf.data.audio import Resampler
from deepspeech_tf.inference.samples import checked_samples
from deepspeech_tf.inference.settings import MAX_PAUSE_SECONDS
from deepspeech_tf.serving.realtime.events import LOGPROBS, WORDS, BadEvent
from deepspeech_tf.speech.turns import PauseRule

PCM = "audio/pcm"
KEYWORDS_PARAM = "session.audio.input.transcription.keywords"
_PCM_RATES = 8000, 192000
_MAX_LEAD_MS = 5000
USUAL_RATES = {PCM: 24000, "audio/pcmu": 8000, "audio/pcma": 8000}
_G711_SUBTYPES = {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}


@dataclass(frozen=True)
class AudioFormat:
    type: str = PCM
    rate: int = USUAL_RATES[PCM]

    @property
    def bytes_per_second(self) -> int:
        return self.rate * (2 if self.type == PCM else 1)


class AudioInput:
    """The bytes may be cut anywhere, even inside a sample."""

    def __init__(self, audio_format: AudioFormat, model_rate: int) -> None:
        self._type = audio_format.type
        self._resampler = Resampler(audio_format.rate, model_rate)
        self._odd_byte = b""

    def feed(self, data: bytes) -> np.ndarray:
        if self._type != PCM:
            return self._resampler.feed(_g711_table(self._type)[np.frombuffer(data, np.uint8)])
        data = self._odd_byte + data
        whole = len(data) // 2
        self._odd_byte = data[2 * whole :]
        return self._resampler.feed(checked_samples(np.frombuffer(data, "<i2", whole)))

    def finish(self) -> np.ndarray:
        return self._resampler.finish()


@functools.cache
def _g711_table(format_type: str) -> np.ndarray:
    """The sample that each byte stands for."""
    raw = {"format": "RAW", "subtype": _G711_SUBTYPES[format_type], "channels": 1}
    return soundfile.read(io.BytesIO(bytes(range(256))), dtype="float32", samplerate=8000, **raw)[0]


@dataclass(frozen=True)
class SessionSettings:
    model: str
    pause_rule: PauseRule
    finds_pauses: bool = True
    audio_format: AudioFormat = dataclasses.field(default_factory=AudioFormat)
    language: str | None = None
    keywords: tuple[str, ...] = ()
    include: tuple[str, ...] = ()

    def updated(self, session: Any) -> "SessionSettings":
        """What is left out keeps its value. One bad field refuses the whole update."""
        session = _object(session, "session")
        if session.get("type", "transcription") != "transcription":
            message = "This server only transcribes: set session.type to transcription."
            raise BadEvent("invalid_value", message, "session.type")
        audio = _object(session.get("audio") or {}, "session.audio")
        if misplaced := session.keys() & {"input_audio_format", "turn_detection"}:
            message = "Give the audio's format and turn_detection in session.audio.input."
            raise BadEvent("unknown_parameter", message, f"session.{min(misplaced)}")
        given = _object(audio.get("input") or {}, "session.audio.input")
        changes: dict[str, Any] = {}
        if given.get("format") is not None:
            changes["audio_format"] = _audio_format(given["format"])
        if "turn_detection" in given:
            changes["finds_pauses"] = given["turn_detection"] is not None
            if changes["finds_pauses"]:
                changes["pause_rule"] = _pause_rule(given["turn_detection"], self.pause_rule)
        hints = _object(given.get("transcription") or {}, "session.audio.input.transcription")
        if isinstance(hints.get("language"), str):
            changes["language"] = hints["language"]
        if "keywords" in hints:
            changes["keywords"] = _texts(hints["keywords"], KEYWORDS_PARAM)
        if "include" in session:
            changes["include"] = _texts(session["include"], "session.include")
            if {*changes["include"]} - {LOGPROBS, WORDS}:
                message = f"session.include can hold only {LOGPROBS} and {WORDS}."
                raise BadEvent("invalid_value", message, "session.include")
        return dataclasses.replace(self, **changes)

    def described(self, session_id: str) -> dict[str, Any]:
        rule, kind = self.pause_rule, self.audio_format.type
        detection = {
            "type": "server_vad",
            "threshold": rule.threshold,
            "prefix_padding_ms": round(1000 * rule.lead_seconds),
            "silence_duration_ms": round(1000 * rule.pause_seconds),
        }
        audio: dict[str, Any] = {
            "format": dataclasses.asdict(self.audio_format) if kind == PCM else {"type": kind},
            "transcription": {"model": self.model, "language": self.language},
            "turn_detection": detection if self.finds_pauses else None,
            "noise_reduction": None,
        }
        return {
            "id": session_id,
            "object": "realtime.transcription_session",
            "include": [*self.include] or None,
            "type": "transcription",
            "audio": {"input": audio},
        }


def _audio_format(given: Any) -> AudioFormat:
    param = "session.audio.input.format"
    kind = _object(given, param).get("type") or PCM
    if not isinstance(kind, str) or kind not in USUAL_RATES:
        message = f"The audio format must be one of {', '.join(USUAL_RATES)}."
        raise BadEvent("invalid_value", message, f"{param}.type")
    usual = USUAL_RATES[kind]
    least, most = _PCM_RATES if kind == PCM else (usual, usual)
    return AudioFormat(kind, round(_number(given, param, "rate", usual, least, most)))


def _pause_rule(given: Any, old: PauseRule) -> PauseRule:
    param = "session.audio.input.turn_detection"
    if _object(given, param).get("type", "server_vad") != "server_vad":
        message = "This server finds pauses by loudness: set turn_detection to server_vad or null."
        raise BadEvent("invalid_value", message, f"{param}.type")
    longest = 1000 * MAX_PAUSE_SECONDS
    pause = _number(given, param, "silence_duration_ms", 1000 * old.pause_seconds, 0, longest)
    lead = _number(given, param, "prefix_padding_ms", 1000 * old.lead_seconds, 0, _MAX_LEAD_MS)
    threshold = _number(given, param, "threshold", old.threshold, 0, 1)
    return PauseRule(pause / 1000, lead / 1000, threshold)


def _object(value: Any, param: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadEvent("invalid_type", f"{param} must be a JSON object.", param)
    return value


def _texts(value: Any, param: str) -> tuple[str, ...]:
    texts = [] if value is None else value
    if not (isinstance(texts, list) and all(isinstance(each, str) for each in texts)):
        raise BadEvent("invalid_value", f"{param} must be a list of strings.", param)
    return tuple(texts)


def _number(
    given: dict[str, Any], param: str, name: str, default: float, least: float, most: float
) -> float:
    if (value := given.get(name)) is None:
        return default
    if type(value) not in (int, float) or not least <= value <= most:
        message = f"{name} must be a number from {least:g} to {most:g}."
        raise BadEvent("invalid_value", message, f"{param}.{name}")
    return value
