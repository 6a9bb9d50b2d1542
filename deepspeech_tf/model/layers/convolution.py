"""The convolutions that subsample an encoder's input, and the lookahead convolution."""

from typing import Any

import keras
import tensorflow as tf

from deepspeech_tf.model.layers.normalization import NORMALIZATIONS
from deepspeech_tf.model.layers.rnn_cells import clipped_relu
from deepspeech_tf.model.mode import Mode, seed_for
from deepspeech_tf.model.settings import ConvolutionConfig, ConvShape

# Their windows tile the input from its first frame on, so each is one matrix product.
_TILING = (ConvShape(time_kernel=1, time_stride=1), ConvShape(time_kernel=2, time_stride=2))


class ConvBlock(keras.layers.Layer):
    """Convolution, normalisation and a clipped ReLU.

    It takes [batch, time, channels], or [batch, frequency, time, channels]: with time before
    frequency, oneDNN's filter gradient is some hundred times slower.
    """

    def __init__(
        self,
        model: ConvolutionConfig,
        shape: ConvShape,
        input_channels: int,
        seed: int,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.shape, self._relu_clip = shape, model.relu_clip
        self.is_2d = shape.frequency_kernel is not None
        kernel: tuple[Any, ...] = (shape.time_kernel,)
        stride: tuple[int, ...] = (shape.time_stride,)
        if self.is_2d:
            kernel, stride = (shape.frequency_kernel, *kernel), (shape.frequency_stride, *stride)
        self.convolution = (keras.layers.Conv2D if self.is_2d else keras.layers.Conv1D)(
            model.conv_channels,
            kernel,
            stride,
            use_bias=False,
            kernel_initializer=keras.initializers.GlorotUniform(seed_for(seed, self.name)),
            dtype=self.dtype_policy,
        )
        self.convolution.build((None,) * (len(kernel) + 1) + (input_channels,))
        self.norm = NORMALIZATIONS[model.normalization](model.conv_channels)
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        return {"kernel": self.convolution.kernel, **self.norm.named_weights()}

    def call(
        self, inputs: tf.Tensor, lengths: tf.Tensor, *, mode: Mode
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Inputs must be zero past `lengths`; so are the outputs, past the lengths returned."""
        if mode.training and self.shape in _TILING:
            outputs = self._as_product(inputs)
        else:  # "same" padding would shift with the parity of the padded length.
            outputs = self.convolve(pad_time(inputs, *margins(self.shape.time_kernel)))
        lengths = -(-lengths // self.shape.time_stride)
        mask = tf.sequence_mask(lengths, tf.shape(outputs)[-2], tf.float32)
        is_real = mask if mode.row_weights is None else mask * mode.row_weights[:, None]
        if self.is_2d:
            mask, is_real = mask[:, None], is_real[:, None]
        outputs = self.activate(outputs, is_real, mode)
        return outputs * tf.cast(mask[..., None], outputs.dtype), lengths

    def convolve(self, inputs: tf.Tensor) -> tf.Tensor:
        """The convolution of inputs that are already padded in time."""
        if self.shape.frequency_kernel is not None:
            inputs = tf.pad(inputs, [[0, 0], margins(self.shape.frequency_kernel), [0, 0], [0, 0]])
        return self.convolution(inputs)

    def _as_product(self, inputs: tf.Tensor) -> tf.Tensor:
        """Over a pretrained encoder's wide states, this takes half the time of a convolution."""
        frames, size, channels = self.convolution.kernel.shape
        kernel = tf.cast(tf.reshape(self.convolution.kernel, [-1, channels]), inputs.dtype)
        if frames > 1:
            inputs = pad_time(inputs, 0, tf.shape(inputs)[1] % frames)
        windows = tf.reshape(inputs, [-1, frames * size])
        return tf.reshape(windows @ kernel, [tf.shape(inputs)[0], -1, channels])

    def activate(self, convolved: tf.Tensor, is_real: tf.Tensor, mode: Mode) -> tf.Tensor:
        return clipped_relu(self.norm(convolved, is_real, mode=mode), self._relu_clip)


class Subsampling(keras.layers.Layer):
    """The stack of convolutions, from [batch, time, features] to [batch, frames, `width`]."""

    def __init__(
        self, model: ConvolutionConfig, input_size: int, seed: int, precision: str
    ) -> None:
        super().__init__(name="subsampling", dtype=precision)
        is_2d = model.convolutions[0].frequency_kernel is not None
        frequencies, channels = (input_size, 1) if is_2d else (1, input_size)
        self.blocks = []
        for number, shape in enumerate(model.convolutions, 1):
            self.blocks.append(
                ConvBlock(model, shape, channels, seed, name=f"conv_{number}", dtype=precision)
            )
            frequencies, channels = -(-frequencies // shape.frequency_stride), model.conv_channels
        self.width = frequencies * channels
        self.built = True

    def call(
        self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode
    ) -> tuple[tf.Tensor, tf.Tensor]:
        values = self.to_conv_layout(mode.masked(features))
        for block in self.blocks:
            values, lengths = block(values, lengths, mode=mode)
        return self.to_frames(values), lengths

    def to_conv_layout(self, features: tf.Tensor) -> tf.Tensor:
        return tf.transpose(features, [0, 2, 1])[..., None] if self.blocks[0].is_2d else features

    def to_frames(self, convolved: tf.Tensor) -> tf.Tensor:
        if not self.blocks[0].is_2d:
            return convolved
        values = tf.transpose(convolved, [0, 2, 1, 3])
        return tf.reshape(values, [tf.shape(values)[0], tf.shape(values)[1], self.width])


class Lookahead(keras.layers.Layer):
    """Mixes each feature with its own next `frames` values. It starts as the identity."""

    def __init__(self, frames: int, channels: int, **options: Any) -> None:
        super().__init__(**options)
        self.frames = frames
        self.kernel = self.add_weight(
            (frames + 1, channels),
            lambda shape, dtype: tf.pad(tf.ones([1, channels], dtype), [[0, frames], [0, 0]]),
            name="kernel",
        )
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        return {"kernel": self.kernel}

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        """[time + frames, batch, channels] to [time, batch, channels]."""
        time = tf.shape(inputs)[0] - self.frames
        taps = tf.unstack(self.kernel.value)
        return tf.add_n([inputs[ahead : ahead + time] * tap for ahead, tap in enumerate(taps)])


def margins(kernel: int) -> tuple[int, int]:
    """Zeros before and after, so that n inputs give ceil(n / stride) outputs."""
    return (kernel - 1) // 2, kernel // 2


def pad_time(values: tf.Tensor, before: Any, after: Any) -> tf.Tensor:
    """Pad [..., time, channels] with zeros."""
    return tf.pad(values, [[0, 0]] * (values.shape.rank - 2) + [[before, after], [0, 0]])
