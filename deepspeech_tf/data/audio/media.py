"""Decoding with PyAV: M4A, WebM, video and the like."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import IO, Any, NoReturn

import av
import numpy as np
from av.stream import Disposition

from deepspeech_tf.data.audio.recording import LEAD_IN_SECONDS, AudioError, Recording

# Only formats that hold their own audio. Playlists and scripts (hls, dash, concat, sdp) name
# other files and URLs, which FFmpeg would open.
_CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,"
    "ogg,shn,w64,wav,wv"
)
# Timestamps that stray less than this from the count of samples say nothing.
_JITTER_SECONDS = 0.1
_LONGEST_OVERLAP_SECONDS, _LONGEST_GAP_SECONDS, _MOST_GAP_SECONDS = 1.0, 3600, 24 * 3600
_WITHOUT_INDEX = ("aac", "ac3", "amr", "eac3", "flv", "mp3", "shn")
# With no codec allowed while it probes, FFmpeg decodes no picture, however large.
_OPTIONS = {
    "format_whitelist": _CONTAINERS,
    "protocol_whitelist": "none",
    "codec_whitelist": "none",
}
# Recorders write tags in legacy encodings. PyAV 19 accepts those unasked, and has no such option.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)


class MediaRecording(Recording):
    """One audio track, on a player's clock: silent before a late start, and during a gap.

    Containers state lengths loosely, so only decoded frames count.
    """

    def __init__(
        self, name: str, container: Any, stream: Any, first: av.AudioFrame, rest: Iterator[Any]
    ) -> None:
        super().__init__(name, first.sample_rate, first.layout.nb_channels, None)
        self._container, self._stream, self._first, self._rest = container, stream, first, rest
        self._origin = first.time
        if first.time is not None and container.start_time is not None:
            opens = container.start_time / av.time_base
            self._origin = opens if first.time - opens > _JITTER_SECONDS else first.time
        # A WebM file from a browser has no length, and no index either.
        self.seeks_cheaply = container.format.name not in _WITHOUT_INDEX and bool(
            container.duration
        )

    def decode(self, start: int, count: float) -> Iterator[np.ndarray]:
        try:
            position, frames = self._seek(start)
            for block in self._on_the_clock(frames, position):
                yield block[max(0, start - position) :]
                position += len(block)
        except (av.FFmpegError, ValueError) as error:
            reason = f"is damaged or cut short ({getattr(error, 'strerror', error)})"
            raise AudioError(self.name, reason, "copy or export it again") from None

    def _seek(self, start: int) -> tuple[int, Iterator[av.AudioFrame]]:
        """Frames from at or before `start`, and the position from which they are read."""
        origin, stream = self._origin, self._stream
        target = (origin or 0) + start / self.rate - LEAD_IN_SECONDS
        if origin is None or target <= (self._first.time or 0):
            return 0, itertools.chain([self._first], self._rest)
        # Some containers land after the time asked for; those are decoded from the beginning.
        for seconds in (target, origin):
            self._container.seek(int(seconds / stream.time_base), stream=stream)
            frames = self._container.decode(stream)
            frame = next(frames, None)
            if frame is not None and frame.time is not None:
                position = round((frame.time - origin) * self.rate)
                if position <= start:
                    return position, itertools.chain([frame], frames)
        raise ValueError("it cannot be read from an offset")

    def _on_the_clock(self, frames: Iterator[av.AudioFrame], position: int) -> Iterator[np.ndarray]:
        origin, silent = self._origin, 0
        for time, block in self._as_floats(frames):
            late = 0 if time is None or origin is None else time - origin - position / self.rate
            if origin is not None and not -_LONGEST_OVERLAP_SECONDS < late < _LONGEST_GAP_SECONDS:
                origin += late  # The clock was reset, as where two streams were joined.
            elif late < -_JITTER_SECONDS:
                block = block[round(-late * self.rate) :]
            elif late > _JITTER_SECONDS:
                missing = round(late * self.rate)
                if (silent := silent + missing) > _MOST_GAP_SECONDS * self.rate:
                    raise ValueError("its times leave gaps of more than a day")
                for done in range(0, missing, self.rate):
                    yield np.zeros((min(missing - done, self.rate), block.shape[1]), np.float32)
                position += missing
            yield block
            position += len(block)

    def _as_floats(
        self, frames: Iterator[av.AudioFrame]
    ) -> Iterator[tuple[float | None, np.ndarray]]:
        """The time of each block, if it is known, and its [frames, channels]."""
        # A broadcast may change its rate or channels midway, and a converter takes one form only.
        for _, run in itertools.groupby(frames, lambda f: (f.format.name, f.layout.name, f.rate)):
            converter = av.AudioResampler(format="flt", rate=self.rate)
            for frame in itertools.chain(run, [None]):
                time = frame.time if frame is not None else None
                for floats in converter.resample(frame):
                    yield time, floats.to_ndarray().reshape(-1, floats.layout.nb_channels)
                    time = None


def open_media(
    name: str, file: IO[bytes], cleanup: contextlib.ExitStack, track: int | None = None
) -> Recording | None:
    """The audio `track`, or else the one that a player takes. None if FFmpeg finds no audio."""
    try:
        container = av.open(
            _Nameless(file), "r", container_options=_OPTIONS, io_open=_refuse_to_open, **_ANY_TAGS
        )
        cleanup.enter_context(container)
        if not (tracks := container.streams.audio):
            raise AudioError(name, "has no audio track", "give a file with sound")
        if track is None:
            marked = (n for n, each in enumerate(tracks) if each.disposition & Disposition.default)
            track = next(marked, 0)
        elif track >= len(tracks):
            reason = f"has no audio track {track}, for its last is {len(tracks) - 1}"
            raise AudioError(name, reason, "count tracks from 0")
        frames = container.decode(tracks[track])
        first = next(frames, None)
    except (av.FFmpegError, OSError, ValueError):
        return None
    return None if first is None else MediaRecording(name, container, tracks[track], first, frames)


class _Nameless:
    """A file from its start, without the name from which FFmpeg would guess a format."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        self._file, self.read, self.tell = file, file.read, file.tell

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            return -1  # FFmpeg's sign of failure. PyAV would print an exception.


def _refuse_to_open(url: str, *_: object) -> NoReturn:
    raise PermissionError(f"Audio may not refer to {url}")
