"""Decoding clips to learn what they really hold."""

import functools
import hashlib
import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool

import numpy as np

from deepspeech_tf.config.corpus import MAX_CLIP_SECONDS
from deepspeech_tf.data.audio import AudioError, open_audio
from deepspeech_tf.data.audio.cache import Stamp
from deepspeech_tf.data.audio.sources import source_of
from deepspeech_tf.data.utterance import Utterance

_FULL_SCALE = 0.99
# Times in manifests are rounded, and Kaldi's own tools let a segment overshoot by this much.
_SECONDS_OF_OVERSHOOT = 0.5
_CLIPS_PER_TASK = 16
_MAX_THREADS = 32
_HASHED_BLOCKS, _BLOCK_BYTES = 16, 1 << 16


@dataclass(frozen=True, slots=True)
class Clip:
    """What decoding showed. Clips with the same samples have the same `fingerprint`."""

    seconds: float
    sample_rate: int
    channels: int
    peak: float
    clipped_share: float
    fingerprint: bytes
    is_cut_short: bool
    file_hash: bytes

    @property
    def audio_hashes(self) -> bytes:
        return self.fingerprint[:8] + self.file_hash


def measure(row: Utterance) -> Clip:
    """Decode all of a row's audio, in bounded memory. Raises AudioError."""
    frames, clipped, peak, digest = 0, 0, 0.0, hashlib.sha256()
    with open_audio(row.audio, row.offset) as recording:
        for block in recording.blocks(row.offset, row.duration, MAX_CLIP_SECONDS, row.channel):
            levels = np.abs(block)
            frames += len(block)
            clipped += int(np.count_nonzero(levels >= _FULL_SCALE))
            peak = max(peak, float(levels.max()))
            digest.update(np.ascontiguousarray(block).data)
    if not frames:
        raise AudioError(row.audio, "holds no samples", "copy or record it again", "empty_audio")
    seconds = frames / recording.rate
    overshoots = (row.duration or 0) - seconds > _SECONDS_OF_OVERSHOOT
    if overshoots and row.offset is not None:
        reason = f"ends at {row.offset + seconds:.2f} s, well before the end of this segment"
        raise AudioError(row.audio, reason, "correct the times, which are in seconds", "bad_span")
    try:
        file_hash = _file_hash(row.audio, source_of(row.audio).stamp())
    except OSError as error:
        raise AudioError(row.audio, f"cannot be read ({error})", "check its disk") from None
    return Clip(
        seconds=seconds,
        sample_rate=recording.rate,
        channels=recording.channels,
        peak=peak,
        clipped_share=clipped / frames,
        fingerprint=digest.digest()[:12],
        is_cut_short=overshoots or recording.is_cut_short,
        file_hash=file_hash,
    )


@functools.lru_cache(maxsize=1024)
def _file_hash(audio: str, _stamp: Stamp) -> bytes:
    """Of the file's size and of blocks spread evenly through it, so hours of video cost little."""
    with source_of(audio).open() as file:
        size = file.seek(0, os.SEEK_END)
        digest = hashlib.sha256(size.to_bytes(8))
        for start in range(0, size, max(size // _HASHED_BLOCKS, _BLOCK_BYTES)):
            file.seek(start)
            digest.update(file.read(_BLOCK_BYTES))
    return digest.digest()[:8]


def measure_all(rows: Iterator[Utterance]) -> Generator[Clip | AudioError, None, None]:
    """The outcome for each row, in order. Threads suffice, as decoders release the GIL."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = ThreadPool(min(cores or 1, _MAX_THREADS))
    try:
        yield from pool.imap(_outcome, rows, _CLIPS_PER_TASK)
    finally:
        pool.terminate()
        pool.join()


def _outcome(row: Utterance) -> Clip | AudioError:
    try:
        return measure(row)
    except AudioError as error:
        return error.with_traceback(None)
