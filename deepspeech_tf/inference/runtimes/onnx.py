"""An ONNX export under ONNX Runtime, on the CPU and without TensorFlow."""

import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deepspeech_tf.artifacts.export_folder import ONNX_MODEL, ONNX_STREAM
from deepspeech_tf.artifacts.onnx_session import INSTALL_ONNX, open_session
from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.runtimes.shapes import padded_batch

# The zero point of the inputs, as only those exports name it whose weights can overflow.
_FULL_RANGE_ZERO = "int8/zero"


class OnnxRuntime:
    rounds_shapes = False

    def __init__(self, version: Path, encoder: EncoderConfig, device: str) -> None:
        if device.startswith("gpu"):
            raise UserError(
                f"--device={device} cannot run {version}, as an ONNX export runs on the CPU: drop "
                "the flag, or export a SavedModel."
            )
        self._frames = encoder.output_frames
        self._model = _open(version / ONNX_MODEL)
        if encoder.can_stream:
            self._stream = _open(version / ONNX_STREAM)

    def log_probs(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        (log_probs,) = self._model.run(None, padded_batch(clips, rounded=False))
        return [log_probs[row, : self._frames(len(clip))] for row, clip in enumerate(clips)]

    def continue_stream(
        self, samples: np.ndarray, state: np.ndarray, *, last: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        inputs = {"audio": samples, "state": state, "last": np.array(last)}
        log_probs, state = self._stream.run(["log_probs", "next_state"], inputs)
        return log_probs, state


def _open(path: Path) -> Any:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        can_overflow = content.find(_FULL_RANGE_ZERO.encode()) >= 0
    return open_session(_with_unsigned_weights(path) if can_overflow else path, path.parent)


def _with_unsigned_weights(path: Path) -> bytes:
    """Release 0.1 multiplied by weights of up to 127, which overflow on x86 without VNNI.

    As uint8 around 128 they give the same products on every processor.
    """
    try:
        import onnx
    except ImportError:
        raise UserError(f"To run {path}, {INSTALL_ONNX}.") from None
    from deepspeech_tf.exporting.onnx.graphs import all_graphs

    model, kernels = onnx.load(path, load_external_data=False), set()
    for graph in all_graphs(model.graph):
        for node in graph.node:
            if node.op_type == "MatMulInteger" and node.input[2:] == [_FULL_RANGE_ZERO]:
                kernels.add(node.input[1])
                node.input[1] += "/unsigned"
                node.input.append(_FULL_RANGE_ZERO)
    for name in sorted(kernels):  # The runtime works these out once, as it loads.
        make, wrapped = onnx.helper.make_node, f"{name}/wrapped"
        model.graph.node.insert(0, make("Add", [wrapped, _FULL_RANGE_ZERO], [f"{name}/unsigned"]))
        model.graph.node.insert(0, make("Cast", [name], [wrapped], to=onnx.TensorProto.UINT8))
    return model.SerializeToString()
