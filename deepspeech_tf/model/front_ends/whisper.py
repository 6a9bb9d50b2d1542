"""Whisper's input: the start of the log-mel spectra that it would get from 30 padded seconds."""

import functools
import math

import numpy as np
import tensorflow as tf

from deepspeech_tf.config.architectures.whisper import Whisper
from deepspeech_tf.model.front_ends import filter_banks

_DECADES_BELOW_PEAK = 8.0
# Slaney's mel scale is linear up to this point, and logarithmic above it.
_KNEE_HERTZ, _KNEE_MELS, _LOG_HERTZ_PER_MEL = 1000, 15, math.log(6.4) / 27


def log_mel_spectra(
    audio: tf.Tensor, lengths: tf.Tensor, model: Whisper
) -> tuple[tf.Tensor, tf.Tensor]:
    """[batch, samples] to [batch, windows, mel bins] and each clip's windows."""
    hop, half = model.hop_samples, model.window_samples // 2
    samples = tf.shape(audio)[1]
    # Windows are centred, on audio that is mirrored at its start.
    audio = tf.pad(audio, [[0, 0], [0, half]])
    audio = tf.concat([tf.gather(audio, np.arange(half, 0, -1), axis=1), audio], 1)
    # The peak is sought in every window that touches the clip, so padding cannot move it.
    touching = (samples + half) // hop + 1
    energies = filter_banks.filter_energies(audio, touching, hop, *_matrices(model))
    logs = tf.math.log(tf.maximum(energies, 1e-10)) / math.log(10)
    logs = tf.maximum(logs, tf.reduce_max(logs, [1, 2], keepdims=True) - _DECADES_BELOW_PEAK)

    windows, time = tf.maximum(lengths // hop, 1), tf.maximum(samples // hop, 1)
    is_real = tf.sequence_mask(windows, time, tf.float32)[:, :, None]
    return (logs[:, :time] + 4) / 4 * is_real, windows


@functools.cache
def _matrices(model: Whisper) -> tuple[np.ndarray, np.ndarray]:
    size = model.window_samples
    bins = np.fft.rfftfreq(size, 1 / model.sample_rate)
    top = _KNEE_MELS + math.log(bins[-1] / _KNEE_HERTZ) / _LOG_HERTZ_PER_MEL
    mels = np.linspace(0, top, model.mel_bins + 2)
    above_knee = np.exp((mels - _KNEE_MELS) * _LOG_HERTZ_PER_MEL)
    corners = _KNEE_HERTZ * np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, above_knee)
    areas = (corners[2:] - corners[:-2]) / 2
    filters = filter_banks.triangular_filters(bins, corners) / areas
    return filter_banks.fourier_basis(np.hanning(size + 1)[:-1], size), filters
