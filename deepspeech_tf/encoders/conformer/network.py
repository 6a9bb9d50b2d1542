"""A Conformer to train from scratch: spectral features, subsampling and Conformer layers."""

import keras
import numpy as np
import tensorflow as tf

from deepspeech_tf.encoders.conformer.shape import ConformerConfig
from deepspeech_tf.model import features as spectral
from deepspeech_tf.model.encoder import Encoder, Tap, weights_of
from deepspeech_tf.model.layers.attention import ChunkedAttention
from deepspeech_tf.model.layers.conformer import ConformerLayer, ConvolutionModule
from deepspeech_tf.model.layers.convolution import Subsampling
from deepspeech_tf.model.layers.packing import Packing
from deepspeech_tf.model.layers.parts import PRECISIONS, Dense, Precision
from deepspeech_tf.model.layers.rnn_cells import Tensors
from deepspeech_tf.model.mode import Mode, seed_for
from deepspeech_tf.model.settings import LayerConfig
from deepspeech_tf.model.streaming import StreamState, subsampled

# Stored models depend on these.
_FEED_FORWARD_RATIO = 4
_EPSILON = 1e-5


class Conformer(Encoder):
    def __init__(
        self, model: ConformerConfig, layers: LayerConfig, seed: int, precision: str
    ) -> None:
        super().__init__(name="conformer", dtype="float32", autocast=False)
        self.settings, self.width = model, model.conformer_width
        self._dropout_rate, types = layers.dropout_rate, PRECISIONS[precision]
        self.subsampling = Subsampling(model, model.feature_size, seed, precision)
        self.layers = [
            _layer(model, number + 1, types, layers.dropout_rate)
            for number in range(model.conformer_layers)
        ]
        # As a part of the first layer, the projection is stored and frozen with it.
        self.layers[0].projection = Dense(self.subsampling.width, self.width, types)
        self.blocks = [*self.subsampling.blocks, *self.layers]
        for name, weight in weights_of(*self.layers).items():
            weight.assign(_first_values(name, weight.shape, seed))
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        return weights_of(*self.blocks)

    def describe(self, on_gpu: bool) -> str:
        return f"a Conformer of depth {len(self.layers)} and width {self.width}"

    def has_wide_product(self, name: str) -> bool:
        return name.startswith("conformer_")

    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return spectral.extract(audio, lengths, self.settings, fft=self.may_use_fft)

    def call(self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode, tap: Tap) -> Tensors:
        values, lengths = self.subsampling(features, lengths, mode=mode)
        return self._encode(values, Packing(lengths, tf.shape(values)[1], mode), tap), lengths

    def stream(self, audio: tf.Tensor, state: tf.Tensor, is_last: tf.Tensor) -> Tensors:
        stream, fft, chunk = StreamState(state), self.may_use_fft, self.settings.chunk_frames
        fresh = subsampled(self.subsampling, self.settings, audio, stream, is_last, fft=fft)
        waiting = stream.take(tf.zeros([0]), [1, -1, self.subsampling.width])
        waiting = tf.concat([waiting, fresh], axis=1)
        frames = tf.where(is_last, tf.shape(waiting)[1], tf.shape(waiting)[1] // chunk * chunk)
        stream.keep(waiting[:, frames:])
        packing = _StreamPacking(frames, stream)
        values = tf.pad(waiting, [[0, 0], [0, 1], [0, 0]])[:, : packing.time]
        outputs = self._encode(values, packing, lambda *_: None)
        return outputs, frames, stream.pack()

    def _encode(self, subsampled: tf.Tensor, packing: Packing, tap: Tap) -> tf.Tensor:
        """[batch, time, size] to [time, batch, width]."""
        values = tf.cast(self.layers[0].projection(packing.pack(subsampled)), tf.float32)
        values = packing.drop(values, self._dropout_rate, "convolutions")
        for depth, layer in enumerate(self.layers, 1):
            values = layer(values, packing=packing)
            outputs = tf.transpose(packing.unpack(values), [1, 0, 2])
            tap(depth, outputs)  # A graph leaves out the ones that no head reads.
        return outputs


class _StreamPacking(Packing):
    """The next `count` frames of a stream, whose past is in its `state`.

    With none, one frame runs and is forgotten, so that no kernel sees an empty tensor.
    """

    def __init__(self, count: tf.Tensor, state: StreamState) -> None:
        time = tf.maximum(count, 1)
        super().__init__(time[None], time, Mode())
        self._count, self._state = count, state

    def with_past(self, padded: tf.Tensor, frames: int) -> tf.Tensor:
        shape = [1, frames, padded.shape[-1]]
        padded = tf.concat([self._state.take(tf.zeros(shape), shape), padded], axis=1)
        self._state.keep(padded[:, self._count : self._count + frames])
        return padded


def _layer(
    model: ConformerConfig, number: int, precision: Precision, dropout_rate: float
) -> ConformerLayer:
    width, kernel = model.conformer_width, model.conformer_kernel
    context = model.chunk_frames, model.past_chunks
    ahead = 0 if model.is_one_way else (kernel - 1) // 2
    return ConformerLayer(
        f"conformer_{number}",
        ChunkedAttention(width, model.attention_heads, *context, precision),
        ConvolutionModule(width, kernel, ahead, _EPSILON, precision),
        (width, _FEED_FORWARD_RATIO * width),
        _EPSILON,
        precision,
        dropout_rate,
    )


def _first_values(name: str, shape: tuple[int, ...], seed: int) -> np.ndarray:
    if len(shape) == 1:
        return np.full(shape, name.endswith("scale"), np.float32)
    # Smaller than Glorot's, so that each layer starts near the identity.
    limit = shape[0] ** -0.5
    random = np.random.default_rng(seed_for(seed, name))
    return random.uniform(-limit, limit, shape).astype(np.float32)
