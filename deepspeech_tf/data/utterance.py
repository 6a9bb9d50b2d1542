"""The rows of a corpus, whatever its layout."""

from dataclasses import dataclass

from deepspeech_tf.text.printable import printable


@dataclass(frozen=True, slots=True)
class Utterance:
    """A recording, or a span of one, and its words. `file` and `line` say where it was listed."""

    audio: str
    text: str
    file: str
    line: int
    offset: float | None = None
    duration: float | None = None
    speaker: str = ""


@dataclass(frozen=True, slots=True)
class Rejection:
    """A row that cannot be used. `kind` is a short fixed name to count by."""

    file: str
    line: int
    audio: str
    kind: str
    reason: str
    cure: str

    def __str__(self) -> str:
        parts = (f"{self.file}:{self.line}", self.audio, f"{self.reason}; {self.cure}")
        return printable(": ".join(filter(None, parts)))
