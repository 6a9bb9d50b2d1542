"""Writing a model as ONNX files, and proving that they compute the same."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import onnx
import tensorflow as tf

from deepspeech_tf.artifacts.export_folder import ONNX_MODEL, ONNX_STREAM
from deepspeech_tf.artifacts.frozen_weights import Weights
from deepspeech_tf.artifacts.onnx_files import open_session
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.converting.graph import Holding, convert, without_values
from deepspeech_tf.converting.weights import store_float, store_int8
from deepspeech_tf.encoders import build_model
from deepspeech_tf.errors import UserError
from deepspeech_tf.exporting.onnx import sherpa
from deepspeech_tf.exporting.signatures import CLIP_INPUTS, STREAM_INPUTS, Inputs, Outputs
from deepspeech_tf.model.ctc_model import CtcModel
from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.startup import release_freed_memory
from deepspeech_tf.storage.atomic import write_text

log = logging.getLogger(__name__)

# A protocol buffer ends at 2 GiB. Larger weights go into a file beside it.
_MOST_BYTES_INSIDE = 2_000_000_000
_MOST_BYTES_TO_TRY = 400_000_000
_TOLERANCE = 5e-3
_MOST_MOVED_BY_INT8 = 0.25
Arrays = dict[str, np.ndarray]
Trials = list[tuple[Arrays, Arrays]]
"""Inputs, each with the outputs that TensorFlow gives."""


@dataclasses.dataclass(frozen=True)
class Signature:
    function: Callable[..., Outputs]
    inputs: Inputs
    trials: Callable[[], Iterable[Arrays]]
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
        lambda: [*trials, {"audio": _noise(1, sherpa.SAMPLE_RATE // 2 + 83)}],
        defaults={"lengths": np.zeros(0, np.int32)},
    )


def _stream(model: CtcModel, rate: int) -> Signature:
    def from_chunk(audio: tf.Tensor, state: tf.Tensor, last: tf.Tensor) -> Outputs:
        log_probs, state = model.stream(audio, state, last)
        return {"log_probs": log_probs, "next_state": state}  # ONNX has one name space.

    def trials() -> Iterator[Arrays]:
        state = np.zeros(0, np.float32)
        for samples, last in ((7, False), (rate // 2 + 1, False), (rate // 9, False), (0, True)):
            trial = {"audio": _noise(samples), "state": state, "last": np.array(last)}
            yield trial
            state = from_chunk(*map(tf.constant, trial.values()))["next_state"].numpy()

    return Signature(from_chunk, STREAM_INPUTS, trials)


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).uniform(-0.1, 0.1, shape).astype(np.float32)


def write_verified(spec: ModelSpec, weights: Weights, version: Path, *, int8: bool) -> None:
    converted, wide = _convert_verified(spec, weights)
    release_freed_memory()  # The float weights are gone before any is stored.
    while converted:
        name, model, inputs, trials = converted.pop()
        if int8:
            store_int8(model.graph, weights, inputs, wide)
        else:
            store_float(model.graph, weights, inputs)
        _save(model, version / name)
        del model
        _verify(version / name, trials, _is_near if int8 else _is_equal, {})
    write_text(version / "tokens.txt", sherpa.tokens_text(spec.alphabet))
    if spec.model.frame_samples * sherpa.FRAMES_PER_SECOND < spec.model.audio_sample_rate:
        log.warning(
            "sherpa-onnx takes a frame for 20 ms, so multiply its word times by %.3g.",
            spec.model.frame_seconds * sherpa.FRAMES_PER_SECOND,
        )


class _Converted(NamedTuple):
    file_name: str
    model: onnx.ModelProto
    weight_names: list[str]
    trials: Trials


def _convert_verified(spec: ModelSpec, weights: Weights) -> tuple[list[_Converted], set[str]]:
    """Each graph without its weights, and the names of the matrices with wide products.

    Rounding would hide a small fault of the conversion, so each is tried on float weights here.
    """
    model = without_values(lambda: build_model(spec.model, spec.classes))
    variables, converted = model.named_weights(), []
    signatures = onnx_signatures(model, spec.model)
    model.encoder.may_use_fft = False
    graphs = [convert(each.function, each.inputs, variables) for each in signatures.values()]
    model.encoder.may_use_fft = True
    release_freed_memory()
    wide = set(filter(model.encoder.has_wide_product, variables))
    stand_ins = _stand_ins(variables, wide)
    values = {
        name: stand_ins[name] if name in stand_ins else np.asarray(weights[name], np.float32)
        for name in variables
    }

    def trials_with(signature: Signature, values: Weights) -> Trials:
        with Holding(variables, values):
            return [(trial, _run_in_tensorflow(signature, trial)) for trial in signature.trials()]

    for (name, signature), graph in zip(signatures.items(), graphs, strict=True):
        for key, value in signature.defaults.items():
            graph.graph.initializer.append(onnx.numpy_helper.from_array(value, key))
        trials = trials_with(signature, values)
        _verify(graph.SerializeToString(), trials, _is_equal, values)
        if stand_ins:
            trials = trials_with(signature, weights)
        converted.append(_Converted(name, graph, [*variables], trials))
    return converted, wide


def _stand_ins(variables: Mapping[str, keras.Variable], wide: Collection[str]) -> Arrays:
    """Zeros for a large model's upper matrices, so that its floats are never all in memory.

    The lower layers have the same graph, and so try out its conversion.
    """
    zeros, stand_ins, size = functools.cache(lambda shape: np.zeros(shape, np.float32)), {}, 0
    for name, variable in variables.items():
        if name in wide and name.endswith("kernel"):
            size += 4 * math.prod(variable.shape)
            if size > _MOST_BYTES_TO_TRY:
                stand_ins[name] = zeros(tuple(variable.shape))
    return stand_ins


def _save(model: onnx.ModelProto, path: Path) -> None:
    size = sum(len(tensor.raw_data) for tensor in model.graph.initializer)
    beside = path.with_suffix(".weights")
    onnx.save(model, path, save_as_external_data=size > _MOST_BYTES_INSIDE, location=beside.name)
    if beside.exists():
        beside.chmod(path.stat().st_mode)  # It is made for its owner alone.


def _run_in_tensorflow(signature: Signature, trial: Arrays) -> Arrays:
    inputs = tf.nest.map_structure(tf.constant, signature.defaults | trial)
    return {name: value.numpy() for name, value in signature.function(**inputs).items()}


def _verify(
    source: Path | bytes,
    trials: Trials,
    agrees: Callable[[str, np.ndarray, np.ndarray], bool],
    weights: Mapping[str, np.ndarray],
) -> None:
    session = open_session(source)
    fed = {each.name: weights[each.name] for each in session.get_inputs() if each.name in weights}
    for trial, outputs in trials:
        for name, found in zip(outputs, session.run([*outputs], trial | fed), strict=True):
            if found.shape != outputs[name].shape or not agrees(name, found, outputs[name]):
                raise UserError(
                    "The ONNX export does not give the results of its model, so it was not "
                    "published. Check that training did not diverge, or try without --quantize."
                )


def _is_equal(name: str, found: np.ndarray, expected: np.ndarray) -> bool:
    return np.allclose(found, expected, rtol=_TOLERANCE / 5, atol=_TOLERANCE)


def _is_near(name: str, found: np.ndarray, expected: np.ndarray) -> bool:
    """Whether only a small share of the probability has moved to other labels."""
    if name != "log_probs":
        return bool(np.isfinite(found).all())
    moved = np.abs(np.exp(found) - np.exp(expected)).sum(axis=-1) / 2
    # A few frames on the brink between two labels say little, so they count as one of ten.
    return bool(moved.sum() <= _MOST_MOVED_BY_INT8 * max(moved.size, 10))
