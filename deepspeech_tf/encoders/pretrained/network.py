"""A pretrained network of any family, under a recurrent head or none."""

import dataclasses
from typing import Any

import keras
import tensorflow as tf

from deepspeech_tf.encoders import network_class
from deepspeech_tf.encoders.pretrained.architecture import Architecture
from deepspeech_tf.encoders.pretrained.shape import PretrainedEncoderConfig
from deepspeech_tf.encoders.pretrained.transformer import TransformerEncoder
from deepspeech_tf.model.encoder import Encoder, Tap
from deepspeech_tf.model.layers.conv_rnn import ConvRnn
from deepspeech_tf.model.layers.parts import PRECISIONS
from deepspeech_tf.model.layers.rnn_cells import Tensors
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.settings import LayerConfig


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
        is_real = tf.cast(times < totals[:, None], tf.float32)
        if self._model.standardizes:
            return _standardized(joined, is_real), totals
        return joined * is_real[:, :, None], totals

    def states(self, audio: tf.Tensor, lengths: tf.Tensor) -> dict[str, tf.Tensor]:
        """The whole pass of a frozen network."""
        states, frames = self(*self.front_end(audio, lengths), mode=Mode())
        return {"states": states, "frames": frames}

    def has_wide_product(self, name: str) -> bool:
        return any(name.startswith(f"{layer.name}/") for layer in self.network.blocks[1:])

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


class StatesHead(Encoder):
    """The part above the pretrained network. Alone, it trains on states from the encoder cache."""

    def __init__(
        self, model: PretrainedEncoderConfig, layers: LayerConfig, seed: int, precision: str
    ) -> None:
        super().__init__(name="pretrained", dtype="float32", autocast=False)
        self.settings, self._dropout_rate = model, layers.dropout_rate
        self.head = model.head and ConvRnn(model.head, layers, model.state_size, seed, precision)
        self.width = self.head.width if self.head else model.state_size
        self.blocks = [*self.head.blocks] if self.head else []
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        return self.head.named_weights() if self.head else {}

    def describe(self, on_gpu: bool) -> str:
        head = self.head.describe(on_gpu) if self.head else "a linear head"
        layers = ", ".join(map(str, self.settings.layers))
        return f"{head} over {'tuned' if self.settings.is_tuned else 'frozen'} layers {layers}"

    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Here `audio` is the cached states already. A filler row gets one frame."""
        return tf.cast(audio, tf.float32), tf.maximum(lengths, 1)

    def call(self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode, tap: Tap) -> Tensors:
        if self.head:
            outputs: Tensors = self.head(features, lengths, mode=mode, tap=tap)
            return outputs
        values = tf.transpose(mode.masked(features), [1, 0, 2])
        if mode.draws and self._dropout_rate:
            values = mode.draws.drop_frames(values, self._dropout_rate, "states")
        return values, lengths


class PretrainedEncoder(StatesHead):
    def __init__(
        self, model: PretrainedEncoderConfig, layers: LayerConfig, seed: int, precision: str
    ) -> None:
        super().__init__(model, layers, seed, precision)
        self.lower = WindowedNetwork(
            model,
            precision=precision,
            dropout_rate=layers.encoder_dropout_rate,
            recompute=layers.recompute_activations,
        )
        self.blocks = [*self.lower.network.blocks, *self.blocks]

    def named_weights(self) -> dict[str, keras.Variable]:
        return self.lower.network.named_weights() | super().named_weights()

    def is_pretrained(self, name: str) -> bool:
        return any(name.startswith(f"{block.name}/") for block in self.lower.network.blocks)

    def has_wide_product(self, name: str) -> bool:
        return self.lower.has_wide_product(name)

    def front_end(self, audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.lower.front_end(audio, lengths)

    def call(self, features: tf.Tensor, lengths: tf.Tensor, *, mode: Mode, tap: Tap) -> Tensors:
        states, frames = self.lower(features, lengths, mode=mode)
        return super().call(states, frames, mode=dataclasses.replace(mode, masks=()), tap=tap)


def _standardized(states: tf.Tensor, is_real: tf.Tensor) -> tf.Tensor:
    """Each channel of [batch, time, size] over its own clip, which removes much of the speaker."""
    shares = (is_real / tf.reduce_sum(is_real, 1, keepdims=True))[:, None, :]
    centred = (states - shares @ states) * is_real[:, :, None]
    return centred * tf.math.rsqrt(shares @ tf.square(centred) + 1e-3)


def build_transformer(
    architecture: Architecture,
    depth: int,
    *,
    precision: str = "float32",
    dropout_rate: float = 0.0,
    recompute: bool = False,
) -> TransformerEncoder:
    """The stem and the first `depth` layers, with weights of zero for the caller to assign.

    The precision "float16" stores the matrices in that type, and is for frozen encoders only.
    With `recompute`, the backward pass runs each layer again instead of keeping its activations.
    """
    if not 1 <= depth <= architecture.layers:
        raise ValueError(f"depth must be from 1 to {architecture.layers}, not {depth}")
    options = PRECISIONS[precision], dropout_rate, recompute
    network: TransformerEncoder = network_class(architecture.name)(architecture, depth, *options)
    return network
