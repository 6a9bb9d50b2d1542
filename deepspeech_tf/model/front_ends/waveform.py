"""wav2vec2's input: the samples themselves, which most models want standardised."""

import tensorflow as tf

from deepspeech_tf.config.architectures.wav2vec2 import Wav2Vec2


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
