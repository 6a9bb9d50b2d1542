"""Writing a model as ONNX files, and proving that they compute the same."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf

from deepspeech_tf.artifacts.onnx_session import open_session
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.errors import UserError
from deepspeech_tf.exporting.onnx import sherpa
from deepspeech_tf.exporting.onnx.conversion import convert
from deepspeech_tf.exporting.onnx.signatures import Arrays, Signature, onnx_signatures
from deepspeech_tf.exporting.onnx.weights import store_float, store_int8
from deepspeech_tf.files import write_text
from deepspeech_tf.model.ctc_model import CtcModel

log = logging.getLogger(__name__)

# A protocol buffer ends at 2 GiB. Larger weights go into a file beside it.
_MOST_BYTES_INSIDE = 2_000_000_000
_TOLERANCE = 5e-3
_MOST_MOVED_BY_INT8 = 0.25


def write_verified(model: CtcModel, spec: ModelSpec, version: Path, *, int8: bool) -> None:
    version.mkdir(exist_ok=True)
    weights = _Values(model.named_weights())
    for name, signature in onnx_signatures(model, spec.model).items():
        expected = [_run_in_tensorflow(signature, trial) for trial in signature.trials]
        model.encoder.may_use_fft = False
        converted = convert(signature.function, signature.inputs, model.named_weights())
        model.encoder.may_use_fft = True
        for key, value in signature.defaults.items():
            converted.graph.initializer.append(onnx.numpy_helper.from_array(value, key))
        if int8:
            # Rounding would hide a small fault of the conversion, so that is tried first.
            _verify(converted.SerializeToString(), signature, expected, _is_equal, weights)
            store_int8(converted.graph, weights, model.encoder.has_wide_product)
        else:
            store_float(converted.graph, weights)
        _save(converted, version / name)
        del converted
        _verify(version / name, signature, expected, _is_near if int8 else _is_equal, {})
    write_text(version / "tokens.txt", sherpa.tokens_text(spec.alphabet))
    if spec.model.frame_samples * sherpa.FRAMES_PER_SECOND < spec.model.audio_sample_rate:
        log.warning(
            "sherpa-onnx takes a frame for 20 ms, so multiply its word times by %.3g.",
            spec.model.frame_seconds * sherpa.FRAMES_PER_SECOND,
        )


class _Values(dict[str, Any]):
    """Copies a variable's values only when they are asked for."""

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(super().__getitem__(name))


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
    signature: Signature,
    expected: list[Arrays],
    agrees: Callable[[str, np.ndarray, np.ndarray], bool],
    weights: Mapping[str, np.ndarray],
) -> None:
    session = open_session(source)
    fed = {each.name: weights[each.name] for each in session.get_inputs() if each.name in weights}
    for trial, outputs in zip(signature.trials, expected, strict=True):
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
