"""Decoding with PyAV: M4A, WebM, video and the like."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import IO, Any, NoReturn

import av
import numpy as np

from deepspeech_tf.data.audio.recording import LEAD_IN_SECONDS, AudioError, Recording

# Only formats that hold their own audio. Playlists and scripts (hls, dash, concat, sdp) name
# other files and URLs, which FFmpeg would open.
_CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,"
    "ogg,shn,w64,wav,wv"
)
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
    """The first audio track. Containers state lengths loosely, so only decoded frames count."""

    def __init__(
        self, name: str, container: Any, first: av.AudioFrame, rest: Iterator[Any]
    ) -> None:
        super().__init__(name, first.sample_rate, first.layout.nb_channels, None)
        self._container, self._first, self._rest = container, first, rest
        # A WebM file from a browser has no length, and no index either.
        self.seeks_cheaply = container.format.name not in _WITHOUT_INDEX and bool(
            container.duration
        )

    def decode(self, start: int, count: float) -> Iterator[np.ndarray]:
        try:
            position, frames = self._seek(start)
            for block in self._as_floats(frames):
                yield block[max(0, start - position) :]
                position += len(block)
        except (av.FFmpegError, ValueError) as error:
            reason = f"is damaged or cut short ({getattr(error, 'strerror', error)})"
            raise AudioError(self.name, reason, "copy or export it again") from None

    def _seek(self, start: int) -> tuple[int, Iterator[av.AudioFrame]]:
        """Frames from at or before `start`, and the position of the first."""
        origin, seconds = self._first.time, start / self.rate - LEAD_IN_SECONDS
        if seconds <= 0 or origin is None:
            return 0, itertools.chain([self._first], self._rest)
        stream = self._container.streams.audio[0]
        # Some containers land after the time asked for; those are decoded from the beginning.
        for target in (origin + seconds, origin):
            self._container.seek(int(target / stream.time_base), stream=stream)
            frames = self._container.decode(stream)
            frame = next(frames, None)
            if frame is not None and frame.time is not None:
                position = round((frame.time - origin) * self.rate)
                if position <= start:
                    return position, itertools.chain([frame], frames)
        raise ValueError("it cannot be read from an offset")

    def _as_floats(self, frames: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
        # A broadcast may change its rate or channels midway, and a converter takes one form only.
        for _, run in itertools.groupby(frames, lambda f: (f.format.name, f.layout.name, f.rate)):
            converter = av.AudioResampler(format="flt", rate=self.rate)
            for frame in itertools.chain(run, [None]):
                for floats in converter.resample(frame):
                    yield floats.to_ndarray().reshape(-1, floats.layout.nb_channels)


def open_media(name: str, file: IO[bytes], cleanup: contextlib.ExitStack) -> Recording | None:
    """None if FFmpeg finds no audio in the content."""
    try:
        container = av.open(
            _Nameless(file), "r", container_options=_OPTIONS, io_open=_refuse_to_open, **_ANY_TAGS
        )
        cleanup.enter_context(container)
        if not container.streams.audio:
            raise AudioError(name, "has no audio track", "give a file with sound")
        frames = container.decode(audio=0)
        first = next(frames, None)
    except (av.FFmpegError, OSError, ValueError):
        return None
    return None if first is None else MediaRecording(name, container, first, frames)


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
