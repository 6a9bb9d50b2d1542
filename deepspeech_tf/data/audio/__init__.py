"""Audio of any format, depth, rate and channel count, as mono float32 at the model's rate."""

from deepspeech_tf.data.audio.loading import (
    Resampler,
    load_audio,
    load_row,
    resample,
    stream_audio,
    stream_row,
)
from deepspeech_tf.data.audio.opening import open_audio
from deepspeech_tf.data.audio.recording import AudioError, AudioTooLong

__all__ = [
    "AudioError",
    "AudioTooLong",
    "Resampler",
    "load_audio",
    "load_row",
    "open_audio",
    "resample",
    "stream_audio",
    "stream_row",
]
