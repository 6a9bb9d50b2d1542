"""A pretrained network for clips of any length: it hears one window of a long clip at a time."""

import dataclasses
from typing import Any

import keras
import tensorflow as tf

from deepspeech_tf.config.pretrained import PretrainedEncoderConfig
from deepspeech_tf.model.encoders.families import build_transformer
from deepspeech_tf.model.layers.rnn_cells import Tensors
from deepspeech_tf.model.mode import Mode


class WindowedNetwork(keras.layers.Layer):
    """Windows start at fixed times, so that padding cannot move them."""

    def __init__(self, model: PretrainedEncoderConfig, **options: Any) -> None:
        super().__init__(name="windowed", dtype="float32", autocast=False)
        self.network = build_transformer(model.architecture, max(model.layers), **options)
        self._model, self._frames = model, model.window_frames
        self.built = True

    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[batch, samples] to features [batch, windows, time, size] and lengths [batch, windows].

        A window that starts past the end of its clip has length 0.
        """
        size = self._frames * self._model.architecture.frame_samples
        count = tf.maximum(tf.reduce_max(lengths) - 1, 0) // size + 1
        width = tf.minimum(tf.shape(audio)[1], size)
        audio = audio[:, : count * width]
        audio = tf.pad(audio, [[0, 0], [0, count * width - tf.shape(audio)[1]]])
        samples = tf.clip_by_value(lengths[:, None] - size * tf.range(count), 0, size)
        features, steps = self.network.front_end(
            tf.reshape(audio, [-1, width]), tf.reshape(samples, [-1])
        )
        features = tf.reshape(features, [-1, count, tf.shape(features)[1], features.shape[2]])
        is_used = (samples > 0) | (tf.range(count) == 0)
        return features, tf.where(is_used, tf.reshape(steps, [-1, count]), 0)

    def call(self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode) -> Tensors:
        """The chosen layers' outputs side by side, [batch, frames, size], and their lengths."""
        run = self._all_at_once if mode.training else self._one_at_a_time
        states, frames = run(features, tf.maximum(lengths, 1), mode)
        last = tf.reduce_sum(tf.cast(lengths > 0, tf.int32), axis=1) - 1
        totals = last * self._frames + tf.gather(frames, last, batch_dims=1)

        # A full window may be a frame short. Repeating its last keeps later times right.
        batch, count, time = tf.unstack(tf.shape(states)[:3], 3)
        times = tf.range((count - 1) * self._frames + time)
        windows = times // self._frames
        within = tf.minimum(times % self._frames, tf.gather(frames, windows, axis=1) - 1)
        rows = (tf.range(batch)[:, None] * count + windows) * time + within
        joined = tf.gather(tf.reshape(states, [-1, self._model.state_size]), rows)
        return joined * tf.cast(times < totals[:, None], tf.float32)[:, :, None], totals

    def _all_at_once(self, features: tf.Tensor, lengths: tf.Tensor, mode: Mode) -> Tensors:
        """For training, where --max_duration bounds the length."""
        assert mode.draws is not None
        count, masks = tf.shape(lengths)[1], None
        if mode.masks:
            steps, channels = mode.masks
            steps = tf.pad(steps, [[0, 0], [0, self._frames]], constant_values=1)
            steps = tf.reshape(steps[:, : count * self._frames], [-1, self._frames])
            masks = steps, tf.repeat(channels, count, axis=0)
        draws = dataclasses.replace(mode.draws, positions=tf.repeat(mode.draws.positions, count))
        features = tf.reshape(features, [-1, tf.shape(features)[2], features.shape[3]])
        states, frames = self._run(features, tf.reshape(lengths, [-1]), Mode(draws=draws), masks)
        shape = [-1, count, tf.shape(states)[1], self._model.state_size]
        return tf.reshape(states, shape), tf.reshape(frames, [-1, count])

    def _one_at_a_time(self, features: tf.Tensor, lengths: tf.Tensor, mode: Mode) -> Tensors:
        states, frames = tf.map_fn(
            lambda n: self._run(features[:, n], lengths[:, n], mode, None),
            tf.range(tf.shape(lengths)[1]),
            fn_output_signature=(tf.float32, tf.int32),
            parallel_iterations=1,
        )
        return tf.transpose(states, [1, 0, 2, 3]), tf.transpose(frames)

    def _run(self, features: tf.Tensor, lengths: tf.Tensor, mode: Mode, masks: Any) -> Tensors:
        taps = self._model.layers
        outputs, frames = self.network(features, lengths, mode=mode, taps=taps, masks=masks)
        if self._model.standardizes:
            centred = [values - tf.reduce_mean(values, 2, keepdims=True) for values in outputs]
            variances = [tf.reduce_mean(tf.square(each), 2, keepdims=True) for each in centred]
            outputs = [c * tf.math.rsqrt(v + 1e-5) for c, v in zip(centred, variances, strict=True)]
        return tf.concat(outputs, axis=2), frames
