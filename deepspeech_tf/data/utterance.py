"""The rows of a corpus, whatever its layout."""

from dataclasses import dataclass, field
from typing import Any

from deepspeech_tf.errors import printable

REJECTION_KEYS = ("file", "line", "audio", "kind", "reason", "cure")


@dataclass(frozen=True, slots=True)
class Utterance:
    """A recording, or a span of one, and its words. `file` and `line` say where it was listed.

    `audio` is a path, or a reference into a shard. With no `channel` (from 0), all are mixed.
    `split` is the set that its manifest assigns it to, as written there.
    """

    audio: str
    text: str
    file: str
    line: int
    offset: float | None = None
    duration: float | None = None
    speaker: str = ""
    channel: int | None = None
    split: str = ""
    is_model_labelled: bool = False
    audio_hashes: bytes = field(default=b"", compare=False, repr=False)
    """Set by screening: 8 bytes that stand for its samples, and 8 for the file they are in."""

    @property
    def part(self) -> tuple[float | None, ...]:
        """Which part of its audio the row is, to key it by."""
        span = self.offset, self.duration
        return span if self.channel is None else (*span, self.channel)

    def to_json(self) -> dict[str, Any]:
        """One line of the manifests that we write, in NeMo's layout."""
        entry = {"audio_filepath": self.audio, "duration": self.duration, "text": self.text}
        known = {"offset": self.offset, "speaker": self.speaker or None, "channel": self.channel}
        known["split"] = self.split or None
        known["labelled_by"] = "model" if self.is_model_labelled else None
        return entry | {key: value for key, value in known.items() if value is not None}


@dataclass(frozen=True, slots=True)
class Rejection:
    """A row that cannot be used. `kind` is a short fixed name to count by."""

    file: str
    line: int
    audio: str
    kind: str
    reason: str
    cure: str
    split: str = field(default="", compare=False)

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in REJECTION_KEYS}

    def __str__(self) -> str:
        parts = (f"{self.file}:{self.line}", self.audio, f"{self.reason}; {self.cure}")
        return printable(": ".join(filter(None, parts)))


@dataclass(frozen=True, slots=True)
class LeftOut(Rejection):
    """A row whose text is no transcript: a placeholder, or a model's own. It is no fault."""
