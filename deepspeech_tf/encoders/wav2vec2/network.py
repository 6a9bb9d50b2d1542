"""wav2vec2 and its kin: frozen convolutions of the waveform, and transformer layers."""

import tensorflow as tf

from deepspeech_tf.encoders.pretrained.transformer import (
    Masks,
    TransformerEncoder,
    TransformerLayer,
    apply_masks,
)
from deepspeech_tf.encoders.wav2vec2.shape import Wav2Vec2
from deepspeech_tf.model.layers.packing import Packing
from deepspeech_tf.model.layers.parts import (
    PRECISIONS,
    Block,
    Dense,
    LayerNorm,
    Part,
    Precision,
    gelu,
    read,
)
from deepspeech_tf.model.mode import Mode

_SHIFTS = 8


class Wav2Vec2Encoder(TransformerEncoder):
    architecture: Wav2Vec2

    def __init__(
        self,
        model: Wav2Vec2,
        depth: int,
        precision: Precision,
        dropout_rate: float,
        recompute: bool,
    ) -> None:
        layers = [
            TransformerLayer(
                model, n + 1, precision, dropout_rate, model.norm_first, model.adapter_size
            )
            for n in range(depth)
        ]
        super().__init__(model, [Stem(model, precision, dropout_rate), *layers], recompute)

    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return normalized_waveform(audio, lengths, self.architecture)


class Stem(Block):
    def __init__(self, model: Wav2Vec2, precision: Precision, dropout_rate: float) -> None:
        super().__init__("stem", dropout_rate)
        channels, epsilon = model.conv_channels[-1], model.norm_epsilon
        self._window_samples = model.window_samples
        self.convolutions = [
            WaveformConvolution(model, index, precision) for index in range(len(model.conv_kernels))
        ]
        self.norm = LayerNorm(channels, epsilon) if model.projection_norm else None
        self.projection = Dense(channels, model.width, precision)
        self.mask_embedding = self.zeros(model.width)
        self.positions = PositionalConvolution(model, precision)
        self.final_norm = None if model.norm_first else LayerNorm(model.width, epsilon)

    def call(
        self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode, masks: Masks | None
    ) -> tuple[tf.Tensor, Packing]:
        values, lengths = features, tf.maximum(lengths, self._window_samples)
        for convolution in self.convolutions:
            values, lengths = convolution(values, lengths)
        packing = Packing(lengths, tf.shape(values)[1], mode)
        values = packing.pack(tf.stop_gradient(values))
        if self.norm is not None:
            values = self.norm(values, mode=mode)
        values = apply_masks(self.projection(values), packing, masks, read(self.mask_embedding))
        values += self.positions(values, packing=packing)
        if self.final_norm is not None:
            values = self.final_norm(values, mode=mode)
        return self.drop(values, packing, "output"), packing


class WaveformConvolution(Part):
    """[batch, time, channels] and lengths to the same. It is never trained."""

    def __init__(self, model: Wav2Vec2, index: int, precision: Precision) -> None:
        super().__init__()
        inputs, outputs = (1, *model.conv_channels)[index : index + 2]
        if index == 0:  # Sixteen bits would add audible noise to the samples.
            precision = PRECISIONS["float32"]
        self._stride, self._type = model.conv_strides[index], precision.products
        self.kernel = self.zeros(
            model.conv_kernels[index], inputs, outputs, dtype=precision.matrices, trainable=False
        )
        self.bias = self.zeros(outputs, trainable=False) if model.conv_bias else None
        self.norm: Part | None = None
        if model.conv_layer_norm:
            self.norm = FrameNorm(outputs, trainable=False)
        elif index == 0:
            self.norm = NormOverTime(outputs)

    def call(self, values: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        kernel = read(self.kernel, self._type)
        values = tf.nn.conv1d(tf.cast(values, self._type), kernel, self._stride, "VALID")
        lengths = (lengths - kernel.shape[0]) // self._stride + 1
        if self.bias is not None:
            values = tf.nn.bias_add(values, read(self.bias, self._type))
        if self.norm is not None:
            values = self.norm(values, lengths)
        return gelu(values, Mode()), lengths


class FrameNorm(LayerNorm):
    """Layer normalisation of [batch, time, channels]."""

    def call(self, values: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:  # type: ignore[override]
        rows = super().call(tf.reshape(values, [-1, values.shape[-1]]), mode=Mode())
        return tf.reshape(rows, [tf.shape(values)[0], -1, values.shape[-1]])


class NormOverTime(Part):
    """Standardises each channel of float32 [batch, time, channels] over its clip's own frames."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = self.zeros(channels, trainable=False)
        self.offset = self.zeros(channels, trainable=False)

    def call(self, values: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        # As products, the masked means take one pass over the network's largest tensor.
        is_real = tf.sequence_mask(lengths, tf.shape(values)[1], tf.float32)[:, None, :]
        counts = tf.cast(lengths, tf.float32)[:, None, None]
        centred = values - is_real @ values / counts
        variance = is_real @ tf.square(centred) / counts
        return centred * (tf.math.rsqrt(variance + 1e-5) * read(self.scale)) + read(self.offset)


class PositionalConvolution(Part):
    """A wide grouped convolution, which is all that tells the layers the order of the frames."""

    def __init__(self, model: Wav2Vec2, precision: Precision) -> None:
        super().__init__()
        self._groups, self._type = model.position_groups, precision.products
        shape = (model.position_kernel, model.width // self._groups, model.width)
        self.kernel = self.zeros(*shape, dtype=precision.matrices)
        self.bias = self.zeros(model.width)

    def call(self, values: tf.Tensor, *, packing: Packing) -> tf.Tensor:
        """[rows, width] to the same.

        It is one product for each group, as TensorFlow's CPU convolutions are from 5 to 75 times
        slower with so long a kernel. Tap `stride * _SHIFTS + shift` is reached by laying the
        strides side by side in the input, and adding the shifts up in the output.
        """
        size, channels, width = self.kernel.shape
        groups, strides, time = self._groups, -(-size // _SHIFTS), packing.time
        taps, span = strides * _SHIFTS, time + _SHIFTS - 1

        kernel = tf.pad(read(self.kernel, self._type), [[0, taps - size], [0, 0], [0, 0]])
        kernel = tf.reshape(kernel, [strides, _SHIFTS, channels, groups, channels])
        kernel = tf.reshape(tf.transpose(kernel, [3, 0, 2, 1, 4]), [groups, strides * channels, -1])

        padded = packing.unpack(tf.cast(values, self._type))
        padded = tf.transpose(tf.reshape(padded, [-1, time, groups, channels]), [2, 0, 1, 3])
        padded = tf.pad(padded, [[0, 0], [0, 0], [size // 2, taps - 1 - size // 2], [0, 0]])
        inputs = tf.concat([_frames(padded, at, span) for at in range(0, taps, _SHIFTS)], 3)

        shifts = tf.reshape(inputs, [groups, -1, strides * channels]) @ kernel
        shifts = tf.split(tf.reshape(shifts, [groups, -1, span, _SHIFTS * channels]), _SHIFTS, 3)
        total = tf.add_n(
            [tf.cast(_frames(shift, at, time), tf.float32) for at, shift in enumerate(shifts)]
        )
        values = packing.pack(tf.reshape(tf.transpose(total, [1, 2, 0, 3]), [-1, time, width]))
        return gelu(tf.nn.bias_add(values, read(self.bias)), packing.mode)


def _frames(values: tf.Tensor, start: int, count: tf.Tensor) -> tf.Tensor:
    """Of [groups, batch, time, channels]. Indexing with brackets has a far slower gradient."""
    return tf.slice(values, [0, 0, start, 0], [-1, -1, count, -1])


def normalized_waveform(
    audio: tf.Tensor, lengths: tf.Tensor, model: Wav2Vec2
) -> tuple[tf.Tensor, tf.Tensor]:
    """[batch, samples] to [batch, samples, 1] and lengths, both long enough for one frame."""
    samples = tf.shape(audio)[1]
    if model.normalize_audio:
        counts = tf.cast(tf.maximum(lengths, 1), tf.float32)[:, None]
        audio -= tf.reduce_sum(audio, 1, keepdims=True) / counts
        audio *= tf.sequence_mask(lengths, samples, tf.float32)
        audio *= tf.math.rsqrt(tf.reduce_sum(tf.square(audio), 1, keepdims=True) / counts + 1e-7)
    audio = tf.pad(audio, [[0, 0], [0, tf.maximum(model.window_samples - samples, 0)]])
    return audio[:, :, None], tf.maximum(lengths, model.window_samples)
