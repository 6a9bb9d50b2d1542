"""What streaming encoders share: their state, and features and convolutions chunk by chunk."""

import tensorflow as tf

from deepspeech_tf.model import features
from deepspeech_tf.model.layers.convolution import ConvBlock, Subsampling, margins, pad_time
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.settings import FeatureConfig


class StreamState:
    """Reads the stages' leftovers from one flat vector, in order, and gathers the next ones.

    Each is stored as its size and then its values. An empty vector is the start of a stream.
    """

    def __init__(self, packed: tf.Tensor) -> None:
        self._is_start = tf.size(packed) == 0
        self._unread = packed
        self._next: list[tf.Tensor] = []

    def take(self, at_start: tf.Tensor, shape: list[int]) -> tf.Tensor:
        size = tf.cast(tf.reduce_sum(self._unread[:1]), tf.int32)
        stored, self._unread = self._unread[1 : 1 + size], self._unread[1 + size :]
        values = tf.cond(self._is_start, lambda: tf.reshape(at_start, [-1]), lambda: stored)
        return tf.reshape(values, shape)

    def keep(self, values: tf.Tensor) -> None:
        self._next += [tf.cast(tf.size(values), tf.float32)[None], tf.reshape(values, [-1])]

    def pack(self) -> tf.Tensor:
        return tf.concat(self._next, axis=0)


def subsampled(
    subsampling: Subsampling,
    config: FeatureConfig,
    audio: tf.Tensor,
    state: StreamState,
    is_last: tf.Tensor,
    *,
    fft: bool,
) -> tf.Tensor:
    """The frames [1, time, width] that more samples complete, which may be none."""
    values = subsampling.to_conv_layout(_features(config, audio, state, is_last, fft))
    for block in subsampling.blocks:
        values = _convolve(block, values, state, tf.cast(is_last, tf.int32))
    return subsampling.to_frames(values)


def _features(
    config: FeatureConfig, audio: tf.Tensor, state: StreamState, is_last: tf.Tensor, fft: bool
) -> tf.Tensor:
    hop, nothing = config.hop_samples, tf.zeros([0])
    samples = tf.concat([state.take(nothing, [-1]), audio], axis=0)
    whole = tf.maximum((tf.size(samples) - config.window_samples) // hop + 1, 0)
    count = tf.where(is_last, -(-tf.size(samples) // hop), whole)
    state.keep(samples[count * hop :])
    # One spare window keeps the transforms from ever seeing an empty tensor.
    spectra = features.log_spectra(tf.pad(samples, [[0, hop]])[None], config, fft=fft)
    spectra = spectra[:, : count + 1]

    past = state.take(nothing, [1, -1, spectra.shape[-1]])
    spectra = tf.concat([past, spectra], axis=1)
    state.keep(spectra[:, -features.CAUSAL_WINDOWS : -1])
    return features.centre(spectra, config, fft=fft)[:, tf.shape(past)[1] : -1]


def _convolve(
    block: ConvBlock, inputs: tf.Tensor, state: StreamState, flush: tf.Tensor
) -> tf.Tensor:
    kernel, stride = block.shape.time_kernel, block.shape.time_stride
    before, after = margins(kernel)
    shape = [1, *inputs.shape[1:-2], -1, inputs.shape[-1]]
    waiting = state.take(pad_time(inputs[..., :0, :], before, 0), shape)
    waiting = pad_time(tf.concat([waiting, inputs], axis=-2), 0, after * flush)
    count = tf.maximum((tf.shape(waiting)[-2] - kernel) // stride + 1, 0)
    state.keep(waiting[..., count * stride :, :])
    outputs = block.activate(block.convolve(pad_time(waiting, 0, kernel)), tf.ones([]), Mode())
    return outputs[..., :count, :]
