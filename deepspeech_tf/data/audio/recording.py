"""An open recording, whichever library decodes it: limits, spans and downmixing."""

import abc
import functools
import math
from collections.abc import Iterator

import numpy as np

from deepspeech_tf.errors import UserError

MIN_SAMPLE_RATE = 1_000
MAX_SAMPLE_RATE = 384_000
MAX_CHANNELS = 64
# Floats may pass 1, even up to the 16-bit scale; far larger ones overflow the features.
_MAX_AMPLITUDE = 1e5
_OPPOSED_CORRELATION = -0.8
# A lossy decoder needs some audio before a span to settle.
LEAD_IN_SECONDS = 1.0
# For a span that starts later than this, a seek index or a seekable copy pays off.
FAR_SECONDS = 30.0


class AudioError(UserError):
    """Audio that cannot be used. `reason` completes a sentence that starts "the audio"."""

    def __init__(self, name: str, reason: str, cure: str, kind: str = "unreadable_audio") -> None:
        super().__init__(f"{name} {reason}: {cure}.")
        self.reason, self.cure, self.kind = reason, cure, kind


class AudioTooLong(AudioError):
    """Audio past the length that the caller takes. It lasts at least `seconds`."""

    def __init__(self, name: str, seconds: float, limit: float) -> None:
        reason = f"is longer than the limit of {limit:g} s"
        super().__init__(name, reason, "cut it into shorter clips", "too_long")
        self.seconds = seconds


class Recording(abc.ABC):
    """Audio at its own rate, to be read once. A frame is one sample of every channel."""

    seeks_cheaply = True
    """Whether a span costs the same wherever it starts."""

    def __init__(self, name: str, rate: int, channels: int, stated_frames: int | None) -> None:
        if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
            limits = f"{MIN_SAMPLE_RATE:,} to {MAX_SAMPLE_RATE:,} Hz"
            raise AudioError(name, f"has a rate of {rate:,} Hz, outside {limits}", "resample it")
        if not 1 <= channels <= MAX_CHANNELS:
            reason = f"has {channels} channels, and the limit is {MAX_CHANNELS}"
            raise AudioError(name, reason, "mix it down")
        self.name, self.rate, self.channels = name, rate, channels
        self._stated_frames = stated_frames
        self.is_cut_short = False
        """Whether the file was found to end before its header says that it should."""

    @property
    def stated_seconds(self) -> float:
        """What the header says, which may be false, or 0 if it says nothing."""
        return (self._stated_frames or 0) / self.rate

    @abc.abstractmethod
    def decode(self, start: int, count: float) -> Iterator[np.ndarray]:
        """Float32 blocks [frames, channels] from frame `start`. It may stop after `count`."""

    def blocks(
        self,
        offset: float | None = None,
        duration: float | None = None,
        max_seconds: float = math.inf,
        channel: int | None = None,
    ) -> Iterator[np.ndarray]:
        """Mono blocks of a span in seconds, which ends early if the recording does."""
        if channel is not None and not 0 <= channel < self.channels:
            reason = f"has no channel {channel}, for its last is {self.channels - 1}"
            raise AudioError(self.name, reason, "count channels from 0", "bad_channel")
        mixer = _Mixer()
        for block in self.unmixed(offset, duration, max_seconds):
            yield mixer.mix(block) if channel is None else block[:, channel]

    def unmixed(
        self,
        offset: float | None = None,
        duration: float | None = None,
        max_seconds: float = math.inf,
    ) -> Iterator[np.ndarray]:
        """The same as [frames, channels]."""
        if not all(0 <= (seconds or 0) < 1e9 for seconds in (offset, duration)):
            reason = f"has no span of {duration} s at {offset} s"
            raise AudioError(self.name, reason, "correct the times", "bad_span")
        start = round((offset or 0) * self.rate)
        wanted = math.inf if duration is None else round(duration * self.rate)
        if self._stated_frames is not None:
            self._require_within(min(wanted, self._stated_frames - start), max_seconds)
        done = 0
        for block in self.decode(start, wanted):
            block = block[: int(min(len(block), wanted - done))]
            done += len(block)
            self._require_within(done, max_seconds)
            if len(block):
                self._require_in_range(block)
                yield block
            if done == wanted:
                return
        if start and not done:
            reason = f"ends before the offset of {offset:g} s"
            raise AudioError(self.name, reason, "give the offset in seconds", "bad_span")

    def _require_within(self, frames: float, max_seconds: float) -> None:
        if frames / self.rate > max_seconds:
            raise AudioTooLong(self.name, frames / self.rate, max_seconds)

    def _require_in_range(self, block: np.ndarray) -> None:
        if not -_MAX_AMPLITUDE <= block.min() <= block.max() <= _MAX_AMPLITUDE:
            reason = "holds samples that are NaN, infinite or far out of range"
            raise AudioError(self.name, reason, "export it again")


class _Mixer:
    """Averages channels. A channel whose polarity is opposite to the first's is inverted."""

    def __init__(self) -> None:
        self._products = np.zeros((2, 1))

    def mix(self, block: np.ndarray) -> np.ndarray:
        if block.shape[1] == 1:
            return block[:, 0]
        # Row by row is several times as fast as a mean over the short axis.
        rows = np.ascontiguousarray(block.T)
        sums = np.einsum("cf,f->c", rows, rows[0]), np.einsum("cf,cf->c", rows, rows)
        self._products = self._products + np.array(sums, np.float64)
        with_first, energies = self._products
        opposed = with_first < _OPPOSED_CORRELATION * np.sqrt(energies * energies[0])
        signed = (-row if flip else row for row, flip in zip(rows, opposed, strict=True))
        return functools.reduce(np.add, signed) / np.float32(len(rows))
