"""w2v-BERT 2.0: a projection of filter banks, and Conformer layers."""

import functools

import numpy as np
import tensorflow as tf

from deepspeech_tf.encoders.pretrained.transformer import Masks, TransformerEncoder, apply_masks
from deepspeech_tf.encoders.w2v_bert.shape import W2vBert
from deepspeech_tf.model import features as filter_banks
from deepspeech_tf.model.layers.attention import RelativeKeyAttention
from deepspeech_tf.model.layers.conformer import ConformerLayer, ConvolutionModule
from deepspeech_tf.model.layers.packing import Packing
from deepspeech_tf.model.layers.parts import PRECISIONS, Block, Dense, LayerNorm, Precision, read
from deepspeech_tf.model.mode import Mode

_DFT_POINTS = 512
_PREEMPHASIS = 0.97
_LOWEST_HERTZ = 20
_ENERGY_FLOOR = float(np.finfo(np.float32).eps)


class W2vBertEncoder(TransformerEncoder):
    architecture: W2vBert

    def __init__(
        self, model: W2vBert, depth: int, precision: Precision, dropout_rate: float, recompute: bool
    ) -> None:
        layers = [_layer(model, n + 1, precision, dropout_rate) for n in range(depth)]
        super().__init__(model, [Stem(model, dropout_rate), *layers], recompute)

    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return stacked_filter_banks(audio, lengths, self.architecture)


class Stem(Block):
    def __init__(self, model: W2vBert, dropout_rate: float) -> None:
        super().__init__("stem", dropout_rate)
        self.norm = LayerNorm(model.feature_size, model.norm_epsilon)
        # In bfloat16, this small product would cause a third of the whole encoder's error.
        self.projection = Dense(model.feature_size, model.width, PRECISIONS["float32"])
        self.mask_embedding = self.zeros(model.width)

    def call(
        self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode, masks: Masks | None
    ) -> tuple[tf.Tensor, Packing]:
        packing = Packing(tf.maximum(lengths, 1), tf.shape(features)[1], mode)
        values = self.projection(self.norm(packing.pack(features), mode=mode))
        values = apply_masks(values, packing, masks, read(self.mask_embedding))
        return self.drop(values, packing, "output"), packing


def _layer(model: W2vBert, number: int, precision: Precision, dropout_rate: float) -> Block:
    width, epsilon = model.width, model.norm_epsilon
    back, ahead = model.max_distance_back, model.max_distance_ahead
    return ConformerLayer(
        f"layer_{number}",
        RelativeKeyAttention(width, model.attention_heads, back, ahead, precision),
        ConvolutionModule(width, model.depthwise_kernel, 0, epsilon, precision),
        (width, model.feed_forward_size),
        epsilon,
        precision,
        dropout_rate,
    )


def stacked_filter_banks(
    audio: tf.Tensor, lengths: tf.Tensor, model: W2vBert
) -> tuple[tf.Tensor, tf.Tensor]:
    """[batch, samples] to [batch, frames, 2 * mel bins] and each clip's frames."""
    stack, hop = model.windows_per_frame, model.hop_samples

    def count_windows(samples: tf.Tensor) -> tf.Tensor:
        return tf.maximum(tf.maximum(samples - model.window_samples, 0) // hop + 1, stack)

    windows, time = count_windows(lengths), count_windows(tf.shape(audio)[1])
    energies = filter_banks.filter_energies(audio, time, hop, *_matrices(model))
    # Measured from the floor, silence is exactly 0, and leaves no rounding error to standardise.
    logs = tf.math.log(tf.maximum(energies / _ENERGY_FLOOR, 1.0))

    is_real = tf.sequence_mask(windows, time, tf.float32)[:, :, None]
    counts = tf.cast(windows, tf.float32)[:, None, None]
    centred = (logs - tf.reduce_sum(logs * is_real, 1, keepdims=True) / counts) * is_real
    variance = tf.reduce_sum(tf.square(centred), 1, keepdims=True) / (counts - 1)
    standard = centred * tf.math.rsqrt(variance + 1e-7)

    frames, time = windows // stack, time // stack
    stacked = tf.reshape(standard[:, : time * stack], [-1, time, model.feature_size])
    return stacked * tf.sequence_mask(frames, time, tf.float32)[:, :, None], frames


@functools.cache
def _matrices(model: W2vBert) -> tuple[np.ndarray, np.ndarray]:
    """The basis also scales to 16 bits, removes the window's mean and applies pre-emphasis."""
    size = model.window_samples
    basis = filter_banks.fourier_basis(np.hanning(size) ** 0.85, _DFT_POINTS)
    # Kaldi treats the first sample apart, but its window is 0 there.
    basis[:-1] -= _PREEMPHASIS * basis[1:]
    basis = (basis - basis.mean(axis=0)) * 2**15

    bins = _mel(np.fft.rfftfreq(_DFT_POINTS, 1 / model.sample_rate))
    corners = np.linspace(_mel(np.array(_LOWEST_HERTZ)), bins[-1], model.mel_bins + 2)
    return basis, filter_banks.triangular_filters(bins, corners)


def _mel(hertz: np.ndarray) -> np.ndarray:
    return 1127 * np.log1p(hertz / 700)
