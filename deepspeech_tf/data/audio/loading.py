"""From a file or its bytes to samples."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from deepspeech_tf.config.corpus import MAX_CLIP_SECONDS
from deepspeech_tf.data.audio.opening import Source, open_audio
from deepspeech_tf.data.audio.resampler import Resampler
from deepspeech_tf.data.utterance import Utterance


def load_audio(
    source: Source,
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


def stream_audio(source: Source, sample_rate: int) -> Iterator[np.ndarray]:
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
