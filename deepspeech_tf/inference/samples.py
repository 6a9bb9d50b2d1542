"""Checking samples that a caller hands over in place of a file."""

import numbers

import numpy as np

from deepspeech_tf.data.audio.recording import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from deepspeech_tf.errors import UserError

_RATES = range(MIN_SAMPLE_RATE, MAX_SAMPLE_RATE + 1)


def checked_samples(samples: np.ndarray) -> np.ndarray:
    """Mono float32 from -1 to 1. Anything else would silently give a wrong transcript."""
    samples = np.asarray(samples)
    if samples.dtype.kind == "S":
        raise UserError(
            "Bytes are not an array of one dimension: wrap those of an audio file in "
            "io.BytesIO(data), or read raw samples with numpy.frombuffer(data, '<i2')."
        )
    if samples.dtype == object:
        raise UserError(
            "This is not audio: give a path, a file that is open in binary mode, or an array of "
            "samples."
        )
    if samples.ndim != 1:
        raise UserError(
            f"Samples must be an array of one dimension, and these have shape {samples.shape}: "
            "average the channels."
        )
    if samples.dtype == np.int16:
        return samples.astype(np.float32) / 32768
    if samples.dtype.kind != "f":
        raise UserError(f"Samples are {samples.dtype}: give floats from -1 to 1, or int16.")
    # Lossy codecs and filters overshoot 1 a little. NaN fails the comparison too.
    if not np.abs(samples).max(initial=0) <= 16:
        raise UserError("Samples are NaN or far outside -1 to 1: scale them, or give int16.")
    return np.ascontiguousarray(samples, np.float32)


def checked_rate(sample_rate: int | None, default: int) -> int:
    if sample_rate is None:
        return default
    if not isinstance(sample_rate, numbers.Real) or sample_rate not in _RATES:
        raise UserError(
            f"sample_rate={sample_rate!r} is not a rate: give {_RATES[0]} to {_RATES[-1]} Hz."
        )
    return int(sample_rate)
