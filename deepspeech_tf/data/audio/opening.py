"""From a path, a reference into a shard, bytes or an open file, to a recording to decode."""

import contextlib
import functools
import io
import logging
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import soundfile

from deepspeech_tf.data.audio.joined import JoinedRecording, part_finder
from deepspeech_tf.data.audio.recording import FAR_SECONDS, AudioError, Recording
from deepspeech_tf.data.audio.sndfile import index_of, open_sndfile
from deepspeech_tf.data.audio.sources import source_of
from deepspeech_tf.data.audio.views import FileView
from deepspeech_tf.errors import UserError
from deepspeech_tf.storage.cache import Stamp, audio_cache

log = logging.getLogger(__name__)

AudioOrFile = str | Path | bytes | IO[bytes]

_LARGE_BYTES = 1 << 22
_IN_MEMORY_BYTES = 1 << 24


@contextlib.contextmanager
def open_audio(
    source: AudioOrFile, offset: float | None = None, *, track: int | None = None
) -> Iterator[Recording]:
    """Open audio by its content. No other file or URL is opened, whatever the content names.

    With the `offset` that will be read from, a long recording is prepared for seeking, once.
    Without a `track`, counted from 0, it is the one that a player takes.
    """
    name, stamp = _name(source), None
    with contextlib.ExitStack() as cleanup:
        try:
            if isinstance(source, bytes):
                file: IO[bytes] = io.BytesIO(source)
            elif hasattr(source, "read"):
                file = cleanup.enter_context(_seekable_rest(cast(IO[bytes], source), name))
            else:
                stored = source_of(name)
                file = cleanup.enter_context(stored.open())
                stamp = None if offset is None else stored.stamp()
            recording = _open_whole(name, file, stamp, cleanup, track)
            if stamp and (offset or 0) >= FAR_SECONDS and not recording.seeks_cheaply:
                recording = _open_copy(recording, stamp, cleanup, track) or _open_whole(
                    name, file, stamp, cleanup, track
                )
        except FileNotFoundError:
            raise AudioError(name, "does not exist", "correct the path", "missing_audio") from None
        except OSError as error:
            reason = f"cannot be read ({error.strerror or error})"
            raise AudioError(name, reason, "check the path and its permissions") from None
        yield recording


@contextlib.contextmanager
def _seekable_rest(file: IO[bytes], name: str) -> Iterator[Any]:
    """The bytes from the position of `file` on. It stays open, and keeps its position if it can."""
    try:
        is_binary = isinstance(file.read(0), bytes)
    except ValueError:
        raise AudioError(name, "is not open for reading", 'open it with mode "rb"') from None
    if not is_binary:
        raise AudioError(name, "is open as text", 'open it with mode "rb"')
    if not (hasattr(file, "seekable") and file.seekable()):
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as copy:
            shutil.copyfileobj(file, copy)
            yield FileView(copy, 0, copy.tell())
        return
    start = file.tell()
    try:
        file.seek(0, io.SEEK_END)
        if 0 < file.tell() <= start:
            raise AudioError(name, "is at its end", "call seek(0) on it first", "empty_audio")
        yield FileView(file, start, file.tell())
    finally:
        with contextlib.suppress(ValueError):  # Its owner has closed it meanwhile.
            file.seek(start)


def _name(source: AudioOrFile) -> str:
    if isinstance(source, bytes) or hasattr(source, "read"):
        name = getattr(source, "name", None)
        return name if isinstance(name, str) else "The audio"
    return str(source)


def _open_whole(
    name: str,
    file: IO[bytes],
    stamp: Stamp | None,
    cleanup: contextlib.ExitStack,
    track: int | None,
) -> Recording:
    size = file.seek(0, io.SEEK_END)
    if not size:
        raise AudioError(name, "is an empty file", "copy or record it again", "empty_audio")
    if find_parts := part_finder(file):
        starts = index_of(stamp if size > _LARGE_BYTES else None, "parts", find_parts)
        if len(starts) > 1:
            open_part = functools.partial(_open_part, name, None, track=track)
            return JoinedRecording(name, file, [*starts.tolist(), size], open_part)
    return _open_part(name, stamp, file, cleanup, track)


def _open_part(
    name: str, stamp: Stamp | None, file: Any, cleanup: contextlib.ExitStack, track: int | None
) -> Recording:
    size = file.seek(0, io.SEEK_END)
    if not track and (recording := open_sndfile(name, file, size, stamp, cleanup)):
        return recording
    # Imported late, since FFmpeg's libraries are slow to load and most corpora never need them.
    from deepspeech_tf.data.audio.media import open_media

    if recording := open_media(name, file, cleanup, track):
        return recording
    raise AudioError(name, "is damaged or in no known audio format", "convert it to WAV or FLAC")


def _open_copy(
    recording: Recording, stamp: Stamp, cleanup: contextlib.ExitStack, track: int | None
) -> Recording | None:
    """The recording as FLAC, from the cache. None if it is damaged or there is no room."""

    def write(file: IO[bytes]) -> None:
        log.info("Copying %s to %s, to seek in it.", recording.name, audio_cache().folder)
        form = recording.rate, recording.channels, "PCM_16"
        try:
            with soundfile.SoundFile(file.fileno(), "w", *form, format="FLAC", closefd=False) as to:
                for block in recording.decode(0, np.inf):
                    to.write(block.clip(-1, 1))
        except (AudioError, soundfile.LibsndfileError) as error:
            raise UserError(str(error)) from None

    try:
        copy = cleanup.enter_context(
            io.FileIO(audio_cache().copy_of(stamp, f"track {track}", write))
        )
    except UserError as error:
        _warn_once(f"Late segments of {recording.name} are slow to read. {error}")
        return None
    return open_sndfile(recording.name, copy, copy.seek(0, io.SEEK_END), None, cleanup)


_warn_once = functools.cache(log.warning)
