"""The requests that TensorFlow Serving replays to warm a model up before it takes traffic."""

from pathlib import Path

import numpy as np
import tensorflow as tf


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
