"""Decoding clips to learn what they really hold."""

import contextlib
import functools
import hashlib
import math
import os
import time
from collections.abc import Generator, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any, NamedTuple

import numpy as np

from deepspeech_tf.data.audio import AudioError, open_audio
from deepspeech_tf.data.audio.sources import source_of
from deepspeech_tf.data.settings import MAX_CLIP_SECONDS
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.startup import usable_cores
from deepspeech_tf.storage.cache import Cache, Stamp, digest

_FULL_SCALE = 0.99
# Times in manifests are rounded, and Kaldi's own tools let a segment overshoot by this much.
_SECONDS_OF_OVERSHOOT = 0.5
_CLIPS_PER_TASK = 16
_MAX_THREADS = 32
_DECODING_VERSION = 2  # Raise it when a file comes to give other samples.
_SECONDS_BETWEEN_SAVES = 60.0
_HASHED_BLOCKS, _BLOCK_BYTES = 16, 1 << 16


class Clip(NamedTuple):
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


# The cache's key holds this type, so a change of fields starts it anew.
_STORED_CLIP = np.dtype("<f8,<i4,<i2,<f4,<f4,V12,?,V8")


def measure(row: Utterance) -> Clip:
    """Decode all of a row's audio, in bounded memory. Raises AudioError."""
    frames, clipped, peak, hashed = 0, 0, 0.0, hashlib.sha256()
    with open_audio(row.audio, row.offset) as recording:
        for block in recording.blocks(row.offset, row.duration, MAX_CLIP_SECONDS, row.channel):
            levels = np.abs(block)
            frames += len(block)
            clipped += int(np.count_nonzero(levels >= _FULL_SCALE))
            peak = max(peak, float(levels.max()))
            hashed.update(np.ascontiguousarray(block).data)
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
        fingerprint=hashed.digest()[:12],
        is_cut_short=overshoots or recording.is_cut_short,
        file_hash=file_hash,
    )


@functools.lru_cache(maxsize=1024)
def _file_hash(audio: str, _stamp: Stamp) -> bytes:
    """Of the file's size and of blocks spread evenly through it, so hours of video cost little."""
    with source_of(audio).open() as file:
        size = file.seek(0, os.SEEK_END)
        hashed = hashlib.sha256(size.to_bytes(8))
        for start in range(0, size, max(size // _HASHED_BLOCKS, _BLOCK_BYTES)):
            file.seek(start)
            hashed.update(file.read(_BLOCK_BYTES))
    return hashed.digest()[:8]


def row_key(row: object) -> int:
    """Stands for a row's span and its file's path, size and time. 0 if it has no file."""
    with contextlib.suppress(OSError):
        if isinstance(row, Utterance):
            return int(digest(source_of(row.audio).stamp(), row.part)[:16], 16)
    return 0


def measure_all(
    rows: Sequence[Any], cache: Cache | None = None, corpus: str = ""
) -> Generator[tuple[int, Clip | AudioError], None, None]:
    """The index and outcome of each Utterance in `rows`, which may be replaced as they come.

    The cache has one table for each `corpus`, so that a restart does not decode it again.
    """
    keys = np.fromiter(map(row_key, rows), "<u8") if cache else np.zeros(len(rows), "<u8")
    clips = np.zeros(len(rows), _STORED_CLIP)
    if cache and (stored := cache.get(_entry(corpus))):
        places = stored["keys"].searchsorted(keys) % len(stored["keys"])
        is_stored = (stored["keys"][places] == keys) & (keys != 0)
        clips[is_stored] = stored["clips"][places[is_stored]]
    is_known, unsaved_since = clips["f0"] > 0, math.inf

    def save() -> None:
        if cache:
            _store(cache, corpus, keys, clips)

    indices = [index for index, row in enumerate(rows) if isinstance(row, Utterance)]
    # Threads suffice, as decoders release the GIL.
    pool = ThreadPool(min(usable_cores(), _MAX_THREADS))
    outcomes = pool.imap(_outcome, (rows[i] for i in indices if not is_known[i]), _CLIPS_PER_TASK)
    try:
        for index in indices:
            outcome = Clip(*clips[index].item()) if is_known[index] else next(outcomes)
            if not is_known[index] and isinstance(outcome, Clip):
                clips[index], unsaved_since = outcome, min(unsaved_since, time.monotonic())
            yield index, outcome
            # A job that is killed while it checks a large corpus then goes on from about there.
            if time.monotonic() - unsaved_since > _SECONDS_BETWEEN_SAVES:
                save()
                unsaved_since = math.inf
    finally:
        pool.terminate()
        pool.join()
        if unsaved_since < math.inf:
            save()


def remember(rows: Sequence[Any], clips: Sequence[Clip], cache: Cache, corpus: str) -> None:
    """Spare `measure_all` the decoding of rows that were measured as part of another corpus."""
    _store(cache, corpus, np.fromiter(map(row_key, rows), "<u8"), np.array(clips, _STORED_CLIP))


def _entry(corpus: str) -> object:
    return os.path.abspath(corpus), _STORED_CLIP.descr, _DECODING_VERSION


def _store(cache: Cache, corpus: str, keys: np.ndarray, clips: np.ndarray) -> None:
    with contextlib.suppress(UserError):  # The next start is then only slower.
        cache.put(_entry(corpus), keys=np.sort(keys), clips=clips[keys.argsort()])


def _outcome(row: Utterance) -> Clip | AudioError:
    try:
        return measure(row)
    except AudioError as error:
        return error.with_traceback(None)
