"""Deep Speech 2: spectral features, then convolutions and recurrent layers."""

import tensorflow as tf

from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.model import features as spectral
from deepspeech_tf.model.encoder import Encoder
from deepspeech_tf.model.layers.conv_rnn import ConvRnn
from deepspeech_tf.model.layers.rnn_cells import Tensors
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.settings import LayerConfig
from deepspeech_tf.model.streaming import StreamState, subsampled


class DeepSpeech2(ConvRnn, Encoder):
    def __init__(
        self, model: DeepSpeech2Config, layers: LayerConfig, seed: int, precision: str
    ) -> None:
        super().__init__(model, layers, model.feature_size, seed, precision)
        self.settings = model

    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return spectral.extract(audio, lengths, self.settings, fft=self.may_use_fft)

    def stream(self, audio: tf.Tensor, state: tf.Tensor, is_last: tf.Tensor) -> Tensors:
        stream, fft = StreamState(state), self.may_use_fft
        values = subsampled(self.subsampling, self.settings, audio, stream, is_last, fft=fft)
        values = tf.transpose(values, [1, 0, 2])

        # A spare frame, past the length, keeps the kernels from ever seeing an empty tensor.
        frames = tf.shape(values)[0]
        values = tf.pad(values, [[0, 1], [0, 0], [0, 0]])
        for block in self.recurrent_blocks:
            initial = block.recurrent.directions[0].initial_state(1)
            before = tuple(stream.take(part, [1, part.shape[-1]]) for part in initial)
            values, (after,) = block(values, frames[None], mode=Mode(), states=[before])
            for part in after:
                stream.keep(part)

        if self.lookahead is not None:
            ahead, size = self.lookahead.frames, values.shape[-1]
            waiting = tf.concat(
                [stream.take(tf.zeros([0]), [-1, 1, size]), values[:frames]], axis=0
            )
            frames = tf.maximum(tf.shape(waiting)[0] - ahead * tf.cast(~is_last, tf.int32), 0)
            stream.keep(waiting[frames:])
            values = self.lookahead(tf.pad(waiting, [[0, ahead + 1], [0, 0], [0, 0]]))
        return values, frames, stream.pack()
