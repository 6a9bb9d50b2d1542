"""Whisper's encoder, run at the clip's own length instead of 30 seconds."""

import tensorflow as tf

from deepspeech_tf.config.architectures.whisper import Whisper
from deepspeech_tf.model.encoders.transformer import TransformerEncoder
from deepspeech_tf.model.front_ends.whisper import log_mel_spectra
from deepspeech_tf.model.layers.transformer.activations import gelu
from deepspeech_tf.model.layers.transformer.blocks import (
    Block,
    Masks,
    TransformerLayer,
    apply_masks,
)
from deepspeech_tf.model.layers.transformer.packing import Packing
from deepspeech_tf.model.layers.transformer.parts import Dense, Precision, read
from deepspeech_tf.model.mode import Mode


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
