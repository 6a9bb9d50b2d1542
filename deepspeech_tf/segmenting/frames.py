"""The emissions of a whole recording on one time axis, in memory that no alphabet can swell."""

import bisect
import copy
from typing import NamedTuple, Self

import numpy as np

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.inference.long_audio.emissions import Emissions

_LABEL_IN_SILENCE = -20.0  # Log-probability. Finite, so that words over silence score badly.
_LIKELIEST = 32
_WHOLE_VALUES = 2**24


def thinned(log_probs: np.ndarray) -> np.ndarray:
    """For a large alphabet, each frame's likeliest labels and one value for all the others."""
    frames, classes = log_probs.shape
    if classes <= 2 * _LIKELIEST:
        return log_probs.copy()
    fields = [("labels", np.int32, _LIKELIEST), ("values", np.float32, _LIKELIEST), ("rest", "f4")]
    thin = np.empty(frames, fields)
    thin["labels"] = np.argpartition(log_probs, -_LIKELIEST)[:, -_LIKELIEST:]
    thin["values"] = np.take_along_axis(log_probs, thin["labels"], axis=1)
    thin["rest"] = np.minimum(log_probs.mean(axis=1), thin["values"].min(axis=1) - 1)
    return thin


def widened(kept: np.ndarray, classes: int) -> np.ndarray:
    """[frames, classes] again, from what `thinned` gave."""
    if kept.ndim == 2:
        return kept
    log_probs = np.repeat(kept["rest"][:, None], classes, axis=1)
    np.put_along_axis(log_probs, kept["labels"], kept["values"], axis=1)
    return log_probs


class _Part(NamedTuple):
    start: int
    kept: np.ndarray
    follows_a_cut: bool


class RecordingFrames:
    """Slices to log-probabilities [frames, classes], with blanks where the recording is silent.

    The first minutes are kept whole, so that a clip's results are exact.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self._model, self._alphabet = spec.model, spec.alphabet
        self._parts: list[_Part] = []
        self._frames, self._values, self._runs_on = range(0), 0, False

    def add(self, part: Emissions) -> None:
        start = round(part.start / self._model.frame_seconds)
        self._values += part.log_probs.size
        kept = part.log_probs.copy() if self._values <= _WHOLE_VALUES else thinned(part.log_probs)
        self._parts.append(_Part(start, kept, not self._runs_on))
        self._runs_on = part.runs_on

    def end_at(self, samples: int) -> None:
        self._frames = range(self._model.output_frames(samples))

    def within(self, frames: range) -> Self:
        """A view of some frames, which counts them from 0."""
        view = copy.copy(self)
        view._frames = self._frames[frames.start : frames.stop]
        return view

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, frames: slice) -> np.ndarray:
        wanted, alphabet = self._frames[frames], self._alphabet
        log_probs = np.full((len(wanted), alphabet.num_classes), _LABEL_IN_SILENCE, np.float32)
        log_probs[:, alphabet.blank] = 0
        first, stop = (
            bisect.bisect_right(self._parts, frame, key=lambda part: part.start)
            for frame in (wanted.start, wanted.stop)
        )
        for start, kept, follows_a_cut in self._parts[max(first - 1, 0) : stop]:
            at = start - wanted.start
            kept = kept[max(-at, 0) : len(wanted) - at]
            log_probs[max(at, 0) :][: len(kept)] = widened(kept, alphabet.num_classes)
            if at > 0 and follows_a_cut and alphabet.space is not None:
                # A cut in a pause parts two words, though neither segment holds the space.
                log_probs[at - 1, alphabet.space] = 0
        return log_probs
