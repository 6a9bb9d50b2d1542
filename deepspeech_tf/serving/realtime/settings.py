"""What a client can set for its session, in the API's current form and in its beta one."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from deepspeech_tf.config.inference import MAX_PAUSE_SECONDS
from deepspeech_tf.inference.live.turns import PauseRule
from deepspeech_tf.serving.realtime.audio_input import PCM, USUAL_RATES, AudioFormat
from deepspeech_tf.serving.realtime.events import BadEvent

_LOGPROBS = "item.input_audio_transcription.logprobs"
_BETA_FORMATS = {"pcm16": PCM, "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
_BETA_NAMES = {
    "input_audio_format": "format",
    "input_audio_transcription": "transcription",
    "turn_detection": "turn_detection",
}
_PCM_RATES = 8000, 192000
_MAX_LEAD_MS = 5000


@dataclass(frozen=True)
class SessionSettings:
    model: str
    pause_rule: PauseRule
    finds_pauses: bool = True
    audio_format: AudioFormat = dataclasses.field(default_factory=AudioFormat)
    language: str | None = None
    gives_logprobs: bool = False

    def updated(self, session: Any) -> "SessionSettings":
        """What is left out keeps its value. One bad field refuses the whole update."""
        session = _object(session, "session")
        if session.get("type", "transcription") != "transcription":
            message = "This server only transcribes: set session.type to transcription."
            raise BadEvent("invalid_value", message, "session.type")
        audio = _object(session.get("audio") or {}, "session.audio")
        given = {name: session[old] for old, name in _BETA_NAMES.items() if old in session}
        given |= _object(audio.get("input") or {}, "session.audio.input")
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
        if "include" in session:
            if session["include"] not in (None, [], [_LOGPROBS]):
                message = f"session.include is a list that can hold only {_LOGPROBS}."
                raise BadEvent("invalid_value", message, "session.include")
            changes["gives_logprobs"] = bool(session["include"])
        return dataclasses.replace(self, **changes)

    def described(self, session_id: str, *, as_beta: bool) -> dict[str, Any]:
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
        session = {
            "id": session_id,
            "object": "realtime.transcription_session",
            "include": [_LOGPROBS] if self.gives_logprobs else None,
        }
        if not as_beta:
            return session | {"type": "transcription", "audio": {"input": audio}}
        audio["format"] = next(old for old, new in _BETA_FORMATS.items() if new == kind)
        return session | {old: audio[name] for old, name in _BETA_NAMES.items()}


def _audio_format(given: Any) -> AudioFormat:
    param = "session.audio.input.format"
    if isinstance(given, str):
        given = {"type": _BETA_FORMATS.get(given, given)}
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


def _number(
    given: dict[str, Any], param: str, name: str, default: float, least: float, most: float
) -> float:
    if (value := given.get(name)) is None:
        return default
    if type(value) not in (int, float) or not least <= value <= most:
        message = f"{name} must be a number from {least:g} to {most:g}."
        raise BadEvent("invalid_value", message, f"{param}.{name}")
    return value
