"""From a file or its bytes to samples."""

import contextlib
import io
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from deepspeech_tf.config.corpus import MAX_CLIP_SECONDS
from deepspeech_tf.data.audio.recording import AudioError, Recording
from deepspeech_tf.data.audio.resampler import Resampler
from deepspeech_tf.data.audio.sndfile import open_sndfile
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.text.lines import open_regular_file

Source = str | Path | bytes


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
    with open_audio(source) as recording:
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
    with open_audio(row.audio) as recording:
        blocks = recording.blocks(row.offset, row.duration, max_seconds, row.channel)
        yield from resampled(blocks, recording.rate, sample_rate)


def resample(samples: np.ndarray, from_rate: float, to_rate: float) -> np.ndarray:
    """Mono `samples` at another rate, as float32."""
    return concatenated(resampled([np.asarray(samples, np.float32)], from_rate, to_rate))


@contextlib.contextmanager
def open_audio(source: Source) -> Iterator[Recording]:
    """Open audio by its content. No other file or URL is opened, whatever the content names."""
    name = "The audio" if isinstance(source, bytes) else str(source)
    with contextlib.ExitStack() as cleanup:
        try:
            file = io.BytesIO(source) if isinstance(source, bytes) else open_regular_file(source)
            recording = _open_recording(name, cleanup.enter_context(file), cleanup)
        except FileNotFoundError:
            raise AudioError(name, "does not exist", "correct the path", "missing_audio") from None
        except OSError as error:
            reason = f"cannot be read ({error.strerror or error})"
            raise AudioError(name, reason, "check the path and its permissions") from None
        yield recording


def _open_recording(name: str, file: IO[bytes], cleanup: contextlib.ExitStack) -> Recording:
    size = file.seek(0, io.SEEK_END)
    if not size:
        raise AudioError(name, "is an empty file", "copy or record it again", "empty_audio")
    if recording := open_sndfile(name, file, size, cleanup):
        return recording
    try:
        from deepspeech_tf.data.audio.media import open_media
    except ImportError:
        cure = (
            "for M4A, WebM or video, install the extra deepspeech-tf[media], or convert it to WAV"
        )
        raise AudioError(name, "is in no format that libsndfile reads", cure) from None
    if recording := open_media(name, file, cleanup):
        return recording
    raise AudioError(name, "is damaged or in no known audio format", "convert it to WAV or FLAC")


def resampled(blocks: Iterable[np.ndarray], rate: float, to_rate: float) -> Iterator[np.ndarray]:
    resampler = Resampler(rate, to_rate)
    yield from filter(len, map(resampler.feed, blocks))
    yield from filter(len, [resampler.finish()])


def concatenated(blocks: Iterable[np.ndarray]) -> np.ndarray:
    parts = list(blocks)
    return parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.float32), *parts])
