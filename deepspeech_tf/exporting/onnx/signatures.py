"""The functions that an ONNX export holds, one to a file."""

import dataclasses
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from deepspeech_tf.artifacts.export_folder import ONNX_MODEL, ONNX_STREAM
from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.exporting.onnx import sherpa
from deepspeech_tf.exporting.signatures import CLIP_INPUTS, STREAM_INPUTS, Inputs, Outputs
from deepspeech_tf.model.ctc_model import CtcModel

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Signature:
    function: Callable[..., Outputs]
    inputs: Inputs
    trials: list[Arrays]
    """Calls of odd lengths, on which the export must agree with `function`."""
    defaults: Arrays = dataclasses.field(default_factory=dict)


def onnx_signatures(model: CtcModel, encoder: EncoderConfig) -> dict[str, Signature]:
    signatures = {ONNX_MODEL: _whole_clips(model, encoder)}
    if encoder.can_stream:
        signatures[ONNX_STREAM] = _stream(model, encoder.audio_sample_rate)
    return signatures


def _whole_clips(model: CtcModel, encoder: EncoderConfig) -> Signature:
    """sherpa-onnx allows one input and one output. So `lengths` is optional, and giving it asks
    for the model's own sample rate and frames.
    """
    rate = encoder.audio_sample_rate

    def from_samples(audio: tf.Tensor, lengths: tf.Tensor) -> Outputs:
        def from_sherpa() -> tuple[tf.Tensor, tf.Tensor]:
            samples = sherpa.as_in_training(audio, rate)
            return samples, tf.fill(tf.shape(samples)[:1], tf.shape(samples)[1])

        is_plain = tf.size(lengths) == 0
        given = tf.cond(is_plain, from_sherpa, lambda: (audio, lengths))
        own, _ = model.log_probabilities(*given)
        log_probs = tf.cond(is_plain, lambda: sherpa.every_20_ms(own, encoder), lambda: own)
        return {"log_probs": tf.ensure_shape(log_probs, [None, None, own.shape[-1]])}

    batches = [[1], [rate // 7 + 1], [rate + 317, rate // 3, rate // 2 + 1]]
    trials = [
        {"audio": _noise(len(lengths), max(lengths)), "lengths": np.array(lengths, np.int32)}
        for lengths in batches
    ]
    return Signature(
        from_samples,
        CLIP_INPUTS,
        [*trials, {"audio": _noise(1, sherpa.SAMPLE_RATE // 2 + 83)}],
        defaults={"lengths": np.zeros(0, np.int32)},
    )


def _stream(model: CtcModel, rate: int) -> Signature:
    def from_chunk(audio: tf.Tensor, state: tf.Tensor, last: tf.Tensor) -> Outputs:
        log_probs, state = model.stream(audio, state, last)
        return {"log_probs": log_probs, "next_state": state}  # ONNX has one name space.

    state, trials = np.zeros(0, np.float32), []
    for samples, last in ((7, False), (rate // 2 + 1, False), (rate // 9, False), (0, True)):
        trials.append({"audio": _noise(samples), "state": state, "last": np.array(last)})
        state = from_chunk(*map(tf.constant, trials[-1].values()))["next_state"].numpy()
    return Signature(from_chunk, STREAM_INPUTS, trials)


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).uniform(-0.1, 0.1, shape).astype(np.float32)
