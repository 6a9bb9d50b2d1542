"""Endpointing: closing an endless run of frames at pauses, so that each span is decoded once."""

from dataclasses import dataclass

import numpy as np

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.decoding.words import label_runs
from deepspeech_tf.speech.activity import runs
from deepspeech_tf.text.tokenizer import Tokenizer

_CLOSING_PAUSE_SECONDS = 1.0
_LONGEST_SPAN_SECONDS = 30.0


@dataclass(frozen=True)
class EndpointedSpan:
    """Log-probabilities [frames, classes], from frame `start` of the run."""

    start: int
    log_probs: np.ndarray


def greedy_text(path: np.ndarray, tokenizer: Tokenizer) -> str:
    """The text that greedy decoding gives for `path` [frames]. More frames only add to it."""
    labels, _, _ = label_runs(path, tokenizer.blank)
    return " ".join(filter(None, tokenizer.decode(labels.tolist()).split(" ")))


class Endpointer:
    """Holds the open span alone, so a frame costs the same however many came before it.

    The cuts do not depend on how the frames are split between calls.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self._alphabet = spec.alphabet
        self._space = spec.alphabet.blank if spec.alphabet.space is None else spec.alphabet.space
        self._pause_frames = max(1, round(_CLOSING_PAUSE_SECONDS / spec.model.frame_seconds))
        self._longest = max(2, round(_LONGEST_SPAN_SECONDS / spec.model.frame_seconds))
        self._start = 0
        self._held = [np.zeros((0, spec.alphabet.num_classes), np.float32)]
        self._path = np.zeros(0, np.intp)

    def add(self, log_probs: np.ndarray) -> list[EndpointedSpan]:
        """The spans that these frames close."""
        self._held.append(log_probs)
        self._path = np.concatenate([self._path, log_probs.argmax(axis=-1)])
        closed = []
        while frames := self._closed_frames():
            closed.append(self._take(frames))
        return closed

    def close(self) -> EndpointedSpan:
        return self._take(len(self._path))

    def open_text(self) -> str:
        """The greedy reading of the open span."""
        return greedy_text(self._path, self._alphabet)

    def _closed_frames(self) -> int:
        path = self._path[: self._longest]
        gaps = runs((path == self._alphabet.blank) | (path == self._space))
        for start, end in gaps:
            if start and end - start >= self._pause_frames:
                return start + self._pause_frames
        if len(path) < self._longest:
            return 0
        half = self._longest // 2
        late = [(max(start, half), end) for start, end in gaps if end > half]
        start, end = max(
            late,
            key=lambda gap: (self._space in path[gap[0] : gap[1]], gap[1] - gap[0]),
            default=(len(path), len(path)),
        )
        return (start + end) // 2

    def _take(self, frames: int) -> EndpointedSpan:
        taken, rest = np.split(np.concatenate(self._held), [frames])
        span = EndpointedSpan(self._start, taken)
        self._start, self._held, self._path = self._start + frames, [rest], self._path[frames:]
        return span
