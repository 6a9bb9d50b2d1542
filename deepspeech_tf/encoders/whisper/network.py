"""Whisper's encoder, run at the clip's own length instead of 30 seconds."""

import functools
import math

import numpy as np
import tensorflow as tf

from deepspeech_tf.encoders.pretrained.transformer import (
    Masks,
    TransformerEncoder,
    TransformerLayer,
    apply_masks,
)
from deepspeech_tf.encoders.whisper.shape import Whisper
from deepspeech_tf.model import features as filter_banks
from deepspeech_tf.model.layers.packing import Packing
from deepspeech_tf.model.layers.parts import Block, Dense, Precision, gelu, read
from deepspeech_tf.model.mode import Mode

_DECADES_BELOW_PEAK = 8.0
# Slaney's mel scale is linear up to this point, and logarithmic above it.
_KNEE_HERTZ, _KNEE_MELS, _LOG_HERTZ_PER_MEL = 1000, 15, math.log(6.4) / 27


class WhisperEncoder(TransformerEncoder):
    architecture: Whisper

    def __init__(
        self, model: Whisper, depth: int, precision: Precision, dropout_rate: float, recompute: bool
    ) -> None:
        layers = [TransformerLayer(model, n + 1, precision, dropout_rate) for n in range(depth)]
        super().__init__(model, [Stem(model, precision, dropout_rate), *layers], recompute)

    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return log_mel_spectra(audio, lengths, self.architecture)


class Stem(Block):
    """Two convolutions of three taps, written as products, and a fixed table of positions."""

    def __init__(self, model: Whisper, precision: Precision, dropout_rate: float) -> None:
        super().__init__("stem", dropout_rate)
        self.convolution_1 = Dense(3 * model.mel_bins, model.width, precision)
        self.convolution_2 = Dense(3 * model.width, model.width, precision)
        self.positions = self.zeros(model.max_frames, model.width, trainable=False)

    def call(
        self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode, masks: Masks | None
    ) -> tuple[tf.Tensor, Packing]:
        lengths, time = tf.maximum(lengths, 1), (tf.shape(features)[1] + 1) // 2
        windows = Packing(lengths, 2 * time, mode)
        features = tf.pad(features, [[0, 0], [1, 1 + 2 * time - tf.shape(features)[1]], [0, 0]])
        taps = tf.concat([features[:, :-2], features[:, 1:-1], features[:, 2:]], 2)
        values = windows.unpack(gelu(self.convolution_1(windows.pack(taps)), mode))

        # With a stride of two, a frame sees its own pair of windows and the one before them.
        packing, width = Packing((lengths + 1) // 2, time, mode), values.shape[-1]
        pairs = tf.reshape(values, [-1, time, 2 * width])
        before = tf.pad(pairs[:, :-1, width:], [[0, 0], [1, 0], [0, 0]])
        values = gelu(self.convolution_2(packing.pack(tf.concat([before, pairs], 2))), mode)

        values = apply_masks(values, packing, masks)
        values += tf.gather(read(self.positions), packing.times)
        return self.drop(values, packing, "output"), packing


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
