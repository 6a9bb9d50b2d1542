"""An ONNX export under ONNX Runtime, on the CPU and without TensorFlow."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deepspeech_tf.acoustic.batching import padded_batch
from deepspeech_tf.artifacts.export_folder import ONNX_MODEL, ONNX_STREAM
from deepspeech_tf.artifacts.onnx_files import open_stored
from deepspeech_tf.errors import UserError
from deepspeech_tf.model.encoder_config import EncoderConfig

# The products of a smaller model's few frames take less time than waking a second thread.
_SMALL_BYTES = 8 << 20


class OnnxRuntime:
    devices, rounds_shapes = 1, False

    def __init__(self, version: Path, encoder: EncoderConfig, device: str) -> None:
        if device.startswith("gpu"):
            raise UserError(
                f"--device={device} cannot run {version}, as an ONNX export runs on the CPU: drop "
                "the flag, or export a SavedModel."
            )
        self._frames = encoder.output_frames
        # One clip fills the products of such a model. A batch is slower, and takes gigabytes.
        self._runs_clips_alone = encoder.pretrained_depth > 0
        self._model = open_stored(version / ONNX_MODEL)
        if encoder.can_stream:
            files = version.glob(f"{Path(ONNX_STREAM).stem}.*")  # Its weights may lie beside it.
            size = sum(file.stat().st_size for file in files)
            self._stream = open_stored(version / ONNX_STREAM, threads=int(size < _SMALL_BYTES))

    def log_probs(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        if self._runs_clips_alone:
            return [self._run([clip])[0] for clip in clips]
        return self._run(clips)

    def _run(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        (log_probs,) = self._model.run(None, padded_batch(clips, rounded=False))
        return [log_probs[row, : self._frames(len(clip))] for row, clip in enumerate(clips)]

    def continue_stream(
        self, samples: np.ndarray, state: np.ndarray, *, last: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        inputs = {"audio": samples, "state": state, "last": np.array(last)}
        log_probs, state = self._stream.run(["log_probs", "next_state"], inputs)
        return log_probs, state
