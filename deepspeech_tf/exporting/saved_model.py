"""Writing a model as a SavedModel, and proving that the result computes the same."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.errors import UserError
from deepspeech_tf.exporting.signatures import serving_signatures
from deepspeech_tf.model.ctc_model import CtcModel

_TOLERANCE = 1e-3


def write_verified(model: CtcModel, spec: ModelSpec, version: Path) -> None:
    root = tf.Module()
    root.weights = [weight.value for weight in model.named_weights().values()]
    signatures = serving_signatures(model, spec)
    rate = spec.model.audio_sample_rate
    audio = np.random.default_rng(0).uniform(-0.1, 0.1, (2, rate)).astype(np.float32)
    lengths = np.array([rate, rate // 3], np.int32)
    try:
        tf.saved_model.save(root, str(version), signatures)
        write_warmup(version, audio, lengths)
    except tf.errors.OpError as error:
        raise OSError(error.message.splitlines()[0]) from error

    reloaded = tf.saved_model.load(str(version))
    found = reloaded.signatures["serving_default"](audio=audio, lengths=lengths)["log_probs"]
    expected = signatures["serving_default"](audio, lengths)["log_probs"]
    if not np.allclose(found, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
        raise UserError(
            "The export does not give the results of its model, so it was not published. Check the "
            "disk, and that training did not diverge."
        )


def write_warmup(version: Path, audio: np.ndarray, lengths: np.ndarray) -> None:
    """Write one PredictionLog for `serving_default`.

    The four nested messages are encoded here because their Python package pins its own
    TensorFlow. The field numbers are those of prediction_log.proto, predict.proto and model.proto.
    """
    request = _field(1, _field(3, b"serving_default"))  # model_spec { signature_name }
    for name, values in (("audio", audio), ("lengths", lengths)):
        tensor = tf.make_tensor_proto(values).SerializeToString()
        request += _field(2, _field(1, name.encode()) + _field(2, tensor))  # inputs { key, value }
    path = version / "assets.extra" / "tf_serving_warmup_requests"
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        writer.write(_field(6, _field(1, request)))  # predict_log { request }


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited protocol buffer field."""
    header, size = [number << 3 | 2], len(payload)
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size]) + payload
