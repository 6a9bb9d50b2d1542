"""The shapes of inputs. A GPU gets a small set of them, as cuDNN tunes anew for each one."""

from collections.abc import Sequence

import numpy as np

_LEAST_SAMPLES = 1 << 14


def padded_batch(clips: Sequence[np.ndarray], *, rounded: bool) -> dict[str, np.ndarray]:
    shape = len(clips), max(map(len, clips))
    audio = np.zeros(rounded_batch_shape(*shape) if rounded else shape, np.float32)
    lengths = np.zeros(len(audio), np.int32)
    for row, clip in enumerate(clips):
        audio[row, : len(clip)], lengths[row] = clip, len(clip)
    return {"audio": audio, "lengths": lengths}


def rounded_batch_shape(rows: int, samples: int) -> tuple[int, int]:
    """Rows go up to a power of two, and samples to one or to three quarters of one."""
    width = _power_of_two_from(max(samples, _LEAST_SAMPLES))
    if _LEAST_SAMPLES < samples <= width * 3 // 4:
        width = width * 3 // 4
    return _power_of_two_from(rows), width


def rounded_stream_frames(frames: int) -> int:
    """A stream cannot be padded, so it goes down to a power of two, and the rest follows."""
    return 1 << (frames.bit_length() - 1)


def _power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length()
