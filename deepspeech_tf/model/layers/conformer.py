"""The Conformer layer (Gulati et al., 2020), as w2v-BERT has it and as we train it from scratch."""

import tensorflow as tf

from deepspeech_tf.model.layers.attention import SelfAttention
from deepspeech_tf.model.layers.packing import Packing
from deepspeech_tf.model.layers.parts import (
    Block,
    Dense,
    FeedForward,
    LayerNorm,
    Part,
    Precision,
    read,
    swish,
)


class ConvolutionModule(Part):
    """A gate, then a depthwise convolution that reaches `ahead` frames into the future."""

    def __init__(
        self, width: int, kernel: int, ahead: int, epsilon: float, precision: Precision
    ) -> None:
        super().__init__()
        self._ahead = ahead
        self.expand = Dense(width, 2 * width, precision, bias=False)
        self.kernel = self.zeros(kernel, width)
        self.norm = LayerNorm(width, epsilon)
        self.contract = Dense(width, width, precision, bias=False)

    def call(self, values: tf.Tensor, *, packing: Packing) -> tf.Tensor:
        size, width = self.kernel.shape
        values, gates = tf.split(tf.cast(self.expand(values), tf.float32), 2, axis=1)
        padded = packing.unpack(values * tf.sigmoid(gates))
        padded = packing.with_past(padded, size - 1 - self._ahead)
        padded = tf.pad(padded, [[0, 0], [0, self._ahead], [0, 0]])
        # With time as the width of the image, oneDNN's gradient is ten times slower.
        kernel = tf.reshape(read(self.kernel), [size, 1, width, 1])
        padded = tf.nn.depthwise_conv2d(tf.expand_dims(padded, 2), kernel, [1] * 4, "VALID")
        values = self.norm(packing.pack(tf.squeeze(padded, 2)), mode=packing.mode)
        return self.contract(swish(values, packing.mode))


class ConformerLayer(Block):
    """`sizes` are the width, and that of the feed-forward parts."""

    def __init__(
        self,
        name: str,
        attention: SelfAttention,
        convolution: ConvolutionModule,
        sizes: tuple[int, int],
        epsilon: float,
        precision: Precision,
        dropout_rate: float,
    ) -> None:
        super().__init__(name, dropout_rate)
        width = sizes[0]
        self.first_norm = LayerNorm(width, epsilon)
        self.first_feed_forward = FeedForward(*sizes, swish, precision)
        self.attention_norm = LayerNorm(width, epsilon)
        self.attention = attention
        self.convolution_norm = LayerNorm(width, epsilon)
        self.convolution = convolution
        self.second_norm = LayerNorm(width, epsilon)
        self.second_feed_forward = FeedForward(*sizes, swish, precision)
        self.final_norm = LayerNorm(width, epsilon)

    def call(self, values: tf.Tensor, *, packing: Packing) -> tf.Tensor:
        """[rows, width] to the same."""
        mode = packing.mode
        change = self.first_feed_forward(self.first_norm(values, mode=mode), mode=mode)
        values += 0.5 * self.drop(change, packing, "first_feed_forward")
        change = self.attention(self.attention_norm(values, mode=mode), packing=packing)
        values += self.drop(change, packing, "attention")
        change = self.convolution(self.convolution_norm(values, mode=mode), packing=packing)
        values += self.drop(change, packing, "convolution")
        change = self.second_feed_forward(self.second_norm(values, mode=mode), mode=mode)
        values += 0.5 * self.drop(change, packing, "second_feed_forward")
        return self.final_norm(values, mode=mode)
