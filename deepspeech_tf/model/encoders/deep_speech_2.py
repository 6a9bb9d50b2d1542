"""Deep Speech 2: spectral features, then convolutions and recurrent layers."""

import tensorflow as tf

from deepspeech_tf.config.deep_speech_2 import DeepSpeech2Config
from deepspeech_tf.config.recipe import LayerConfig
from deepspeech_tf.model.encoders.base import Encoder
from deepspeech_tf.model.encoders.conv_rnn import ConvRnn
from deepspeech_tf.model.encoders.deep_speech_2_stream import stream_step
from deepspeech_tf.model.front_ends import spectral
from deepspeech_tf.model.layers.rnn_cells import Tensors


class DeepSpeech2(ConvRnn, Encoder):
    def __init__(
        self, model: DeepSpeech2Config, layers: LayerConfig, seed: int, precision: str
    ) -> None:
        super().__init__(model, layers, model.feature_size, seed, precision)
        self.settings = model

    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return spectral.extract(audio, lengths, self.settings, fft=self.may_use_fft)

    def stream(self, audio: tf.Tensor, state: tf.Tensor, is_last: tf.Tensor) -> Tensors:
        return stream_step(self, audio, state, is_last)
