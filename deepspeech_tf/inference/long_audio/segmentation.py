"""Cutting a recording of any length into segments like the utterances of a training set."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from deepspeech_tf.data.audio.loading import concatenated
from deepspeech_tf.inference.long_audio.voice_activity import (
    STEPS_PER_SECOND,
    Pause,
    find_pauses,
    is_silent,
    step_samples,
)
from deepspeech_tf.model.encoder_config import EncoderConfig

# A short recording stays whole, as in `evaluate`. So does one that fits in a single view,
# unless a break shows it to be several utterances.
SHORT_SECONDS, VIEW_SECONDS = 10, 30
_BREAK, _DEAD_BREAK = 1.0, 0.3

# In seconds, chosen on AN4's dev.csv with benchmarks/long_audio.py.
_LONG_PAUSE = 0.5  # Always ends a segment.
_PAUSE = 0.35  # Ends a segment that holds enough speech for a steady feature mean.
_SHORT_PAUSE = 0.1  # Ends a segment that would grow too long. Shorter gaps occur inside words.
_ENOUGH_SPEECH = 0.4
_LONGEST_SEGMENT = 10.0
LEAD, TAIL = 0.3, 0.15  # What a segment keeps of the pauses before and after it.
LEAST_MARGIN = 0.1  # Kept even of digital silence, which synthetic speech runs straight into.
_OVERLAP = 2.0


@dataclass(frozen=True)
class SpeechSegment:
    """Audio from sample `start` on. Its last `shared_frames` frames begin the next segment too."""

    start: int
    samples: np.ndarray
    shared_frames: int = 0


def cut(blocks: Iterable[np.ndarray], model: EncoderConfig) -> Iterator[SpeechSegment]:
    """The segments that hold sound, in order. They do not depend on the sizes of the blocks."""
    view_size = VIEW_SECONDS * model.audio_sample_rate
    segmenter = _Segmenter(model)
    held: list[np.ndarray] = []
    held_size = 0
    for block in blocks:
        held.append(block)
        held_size += len(block)
        while held_size > view_size:
            audio, view_start = concatenated(held), segmenter.position
            yield from segmenter.segments(audio[:view_size], is_last=False)
            held = [audio[segmenter.position - view_start :]]
            held_size = len(held[0])
    audio = concatenated(held)
    if segmenter.position or _holds_a_break(audio, model.audio_sample_rate):
        yield from segmenter.segments(audio, is_last=True)
    elif not is_silent(audio, model.audio_sample_rate):
        yield SpeechSegment(0, audio)


def _holds_a_break(audio: np.ndarray, rate: int) -> bool:
    if len(audio) <= SHORT_SECONDS * rate:
        return False
    return any(
        pause.seconds >= _BREAK or pause.dead_seconds >= _DEAD_BREAK
        for pause in find_pauses(audio, rate)
        if pause.start > 0 and pause.end < len(audio) // step_samples(rate)
    )


class _Segmenter:
    def __init__(self, model: EncoderConfig) -> None:
        self.position = 0
        self._rate, self._frame = model.audio_sample_rate, model.frame_samples
        self._longest = int(_LONGEST_SEGMENT * self._rate) // self._frame * self._frame
        self._shared = 0  # Samples that the next segment must repeat.

    def segments(self, view: np.ndarray, *, is_last: bool) -> Iterator[SpeechSegment]:
        """Cut `view`, the audio from `position` on, as far as later audio cannot matter."""
        pauses = [pause for pause in find_pauses(view, self._rate) if pause.seconds >= _SHORT_PAUSE]
        stop = len(view) if is_last else len(view) - self._longest - 2 * self._rate
        start = 0
        while start < stop:
            end, resume = self._next_cut(view, start, pauses, is_last)
            if self._shared:
                end = max(end, start + self._shared)
                resume = max(resume, start + self._shared)
            samples, shared = view[start:end].copy(), max(end - resume, 0)
            if shared or self._shared or not is_silent(samples, self._rate):
                yield SpeechSegment(self.position, samples, shared // self._frame)
            self.position += resume - start
            start, self._shared = resume, shared

    def _next_cut(
        self, view: np.ndarray, start: int, pauses: list[Pause], is_last: bool
    ) -> tuple[int, int]:
        """Where the segment from `start` ends and the next begins. Uses up the pauses passed."""
        step = step_samples(self._rate)
        rest_fits = len(view) - start <= self._longest
        if pause := _ending_pause(pauses, start // step, rest_fits):
            del pauses[: pauses.index(pause) + 1]
            end, resume = (max(edge * step, start) for edge in _edges(pause))
            speech_precedes = pause.start > start // step
            speech_follows = not is_last or pause.end < len(view) // step
            return end if speech_precedes else start, resume if speech_follows else len(view)
        if rest_fits:
            return len(view), len(view)
        end = start + self._longest
        if is_silent(view[start:end], self._rate):
            return start, start + self._longest // 2
        return end, end - int(_OVERLAP * self._rate) // self._frame * self._frame


def _ending_pause(pauses: list[Pause], start: int, rest_fits: bool) -> Pause | None:
    """The pause that ends the segment which begins at step `start`."""
    fallbacks = []
    for pause in pauses:
        speech_seconds = (pause.start - start) / STEPS_PER_SECOND
        if pause.end <= start:
            continue
        if speech_seconds > _LONGEST_SEGMENT - TAIL:
            break
        if pause.seconds >= _LONG_PAUSE or pause.dead_seconds >= _SHORT_PAUSE:
            return pause
        if speech_seconds >= LEAD + _ENOUGH_SPEECH:
            if pause.seconds >= _PAUSE:
                return pause
            fallbacks.append(pause)
    return None if rest_fits else max(fallbacks, key=lambda pause: pause.seconds, default=None)


def _edges(pause: Pause) -> tuple[int, int]:
    """The steps where one segment ends and the next begins.

    Digital silence stays outside both if it can: a model trained on recordings has never met it.
    """
    steps_per_second = STEPS_PER_SECOND * min(1.0, pause.seconds / (LEAD + TAIL))
    end = pause.start + int(TAIL * steps_per_second)
    resume = pause.end - int(LEAD * steps_per_second)
    least = round(LEAST_MARGIN * STEPS_PER_SECOND)
    latest_end = max(pause.dead_start, pause.start + least)
    earliest_resume = min(pause.dead_end, pause.end - least)
    return min(end, latest_end), max(resume, earliest_resume)
