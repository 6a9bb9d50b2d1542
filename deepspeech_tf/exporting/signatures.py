"""The functions that an export offers. They hold stock ops only, and never cuDNN's."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.model.ctc_model import CtcModel
from deepspeech_tf.text.tokenizer import Tokenizer

Inputs = dict[str, tuple[list[Any], tf.DType]]
Outputs = dict[str, tf.Tensor]
CLIP_INPUTS: Inputs = {"audio": ([None, None], tf.float32), "lengths": ([None], tf.int32)}
STREAM_INPUTS: Inputs = {
    "audio": ([None], tf.float32),
    "state": ([None], tf.float32),
    "last": ([], tf.bool),
}


def serving_signatures(model: CtcModel, spec: ModelSpec) -> dict[str, Any]:
    def from_samples(audio: tf.Tensor, lengths: tf.Tensor) -> Outputs:
        log_probs, frames = model.log_probabilities(audio, lengths)
        text = _greedy_text(log_probs, frames, spec.alphabet)
        return {"text": text, "log_probs": log_probs, "frame_lengths": frames}

    # Both signatures call one traced function, so the model's graph is stored and loaded once.
    shared = _traced(from_samples, **CLIP_INPUTS)

    def from_wav(wav: tf.Tensor) -> Outputs:
        clips = tf.map_fn(
            lambda file: _decode_wav(file, spec.model.audio_sample_rate),
            wav,
            fn_output_signature=tf.RaggedTensorSpec([None], tf.float32, ragged_rank=0),
        )
        outputs: Outputs = shared(clips.to_tensor(), tf.cast(clips.row_lengths(), tf.int32))
        return outputs

    def from_chunk(audio: tf.Tensor, state: tf.Tensor, last: tf.Tensor) -> Outputs:
        log_probs, state = model.stream(audio, state, last)
        return {"log_probs": log_probs, "state": state}

    signatures = {
        "serving_default": shared,
        "serving_wav": _traced(from_wav, wav=([None], tf.string)),
    }
    if spec.model.can_stream:
        signatures["stream"] = _traced(from_chunk, **STREAM_INPUTS)
    return signatures


def _traced(function: Callable[..., Outputs], **inputs: tuple[list[Any], tf.DType]) -> Any:
    specs = [tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in inputs.items()]
    return tf.function(function, input_signature=specs, autograph=False)


def _decode_wav(file: tf.Tensor, rate: int) -> tf.Tensor:
    samples, found_rate = tf.audio.decode_wav(file)
    message = f"This model takes WAV files at {rate} Hz: resample the audio."
    with tf.control_dependencies([tf.debugging.Assert(found_rate == rate, [message])]):
        return tf.reduce_mean(samples, axis=1)


def _greedy_text(log_probs: tf.Tensor, frames: tf.Tensor, tokenizer: Tokenizer) -> tf.Tensor:
    best = tf.argmax(log_probs, axis=2, output_type=tf.int32)
    is_new = best != tf.pad(best, [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
    best = tf.where(is_new & tf.sequence_mask(frames), best, tokenizer.blank)
    text = tf.strings.reduce_join(tf.gather([*tokenizer.symbols, ""], best), axis=1)
    return tf.strings.strip(tf.strings.regex_replace(text, " +", " "))
