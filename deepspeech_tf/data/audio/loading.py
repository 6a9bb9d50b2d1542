"""From a file or its bytes to samples, and the only place that resamples."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from deepspeech_tf.data.audio.opening import AudioOrFile, open_audio
from deepspeech_tf.data.settings import MAX_CLIP_SECONDS
from deepspeech_tf.data.utterance import Utterance


def load_audio(
    source: AudioOrFile,
    sample_rate: int,
    offset: float | None = None,
    duration: float | None = None,
    *,
    max_seconds: float = MAX_CLIP_SECONDS,
) -> np.ndarray:
    """Mono float32 [samples] of a recording, or of the part of a span that it holds.

    Audio of s seconds gives round(s * sample_rate) samples, which may be none.
    """
    with open_audio(source, offset) as recording:
        blocks = recording.blocks(offset, duration, max_seconds)
        return concatenated(resampled(blocks, recording.rate, sample_rate))


def stream_audio(source: AudioOrFile, sample_rate: int) -> Iterator[np.ndarray]:
    """The samples of `load_audio` in blocks of uneven size, in bounded memory at any length."""
    with open_audio(source) as recording:
        yield from resampled(recording.blocks(), recording.rate, sample_rate)


def load_row(row: Utterance, sample_rate: int) -> np.ndarray:
    """Mono float32 [samples] of a corpus's row: its span and its channel, wherever it is stored."""
    return concatenated(stream_row(row, sample_rate, MAX_CLIP_SECONDS))


def stream_row(
    row: Utterance, sample_rate: int, max_seconds: float = math.inf
) -> Iterator[np.ndarray]:
    """The samples of `load_row` in blocks of uneven size, in bounded memory at any length."""
    with open_audio(row.audio, row.offset) as recording:
        blocks = recording.blocks(row.offset, row.duration, max_seconds, row.channel)
        yield from resampled(blocks, recording.rate, sample_rate)


def resample(samples: np.ndarray, from_rate: float, to_rate: float) -> np.ndarray:
    """Mono `samples` at another rate, as float32."""
    return concatenated(resampled([np.asarray(samples, np.float32)], from_rate, to_rate))


def resampled(blocks: Iterable[np.ndarray], rate: float, to_rate: float) -> Iterator[np.ndarray]:
    resampler = Resampler(rate, to_rate)
    yield from filter(len, map(resampler.feed, blocks))
    yield from filter(len, [resampler.finish()])


def concatenated(blocks: Iterable[np.ndarray]) -> np.ndarray:
    parts = list(blocks)
    return parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.float32), *parts])


class Resampler:
    """Resamples mono audio as it comes. How it is cut into blocks does not change the result."""

    def __init__(self, from_rate: float, to_rate: float) -> None:
        self._from_rate, self._to_rate = from_rate, to_rate
        self._stream = None if from_rate == to_rate else soxr.ResampleStream(from_rate, to_rate, 1)
        self._taken = self._given = 0

    def feed(self, block: np.ndarray) -> np.ndarray:
        """The float32 samples that are ready, which may be none."""
        ready = np.ascontiguousarray(block, np.float32)
        self._taken += len(ready)
        if self._stream is not None:
            ready = self._stream.resample_chunk(ready)
        self._given += len(ready)
        return ready

    def finish(self) -> np.ndarray:
        """The rest, so that s seconds give round(s * to_rate) samples in all."""
        missing = round(self._taken / self._from_rate * self._to_rate) - self._given
        if self._stream is None or missing <= 0:
            return np.zeros(0, np.float32)
        # soxr rounds the length its own way, and batches are planned from durations. It assumes
        # silence after the end, so padding with silence changes no sample.
        silence = np.zeros(math.ceil(self._from_rate / self._to_rate) + 1, np.float32)
        self._given += missing
        return self._stream.resample_chunk(silence, last=True)[:missing]
