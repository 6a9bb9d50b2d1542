"""An export's signatures, with NumPy arrays in and out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.runtimes.shapes import rounded_batch_shape
from deepspeech_tf.startup import import_tensorflow_quietly


class ExportedModel:
    """Runs on one device. TensorFlow is imported when the first one is made."""

    def __init__(self, version: Path, device: str, *, hide_other_gpus: bool) -> None:
        import_tensorflow_quietly()
        import tensorflow as tf

        from deepspeech_tf.inference.runtimes.placement import CPU, take_device

        name = take_device(device, hide_other_gpus=hide_other_gpus)
        self.rounds_shapes = name != CPU  # On a CPU the padding would cost time and save none.
        self._on_device = lambda: tf.device(name)
        try:
            with self._on_device():
                self._loaded = tf.saved_model.load(str(version))
        except Exception as error:  # A damaged file raises any of a dozen kinds.
            reason = str(error).partition("\n")[0][:200]
            raise UserError(
                f"{version} cannot be loaded ({reason}): copy the whole export folder, or "
                "export again."
            ) from error
        self._tensor = tf.constant

    def log_probs(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """[frames, classes] for each clip."""
        shape = len(clips), max(map(len, clips))
        audio = np.zeros(rounded_batch_shape(*shape) if self.rounds_shapes else shape, np.float32)
        lengths = np.zeros(len(audio), np.int32)
        for row, clip in enumerate(clips):
            audio[row, : len(clip)], lengths[row] = clip, len(clip)
        outputs = self._call("serving_default", audio=audio, lengths=lengths)
        log_probs, frames = outputs["log_probs"].numpy(), outputs["frame_lengths"].numpy()
        return [log_probs[row, : frames[row]] for row in range(len(clips))]

    def continue_stream(
        self, samples: np.ndarray, state: np.ndarray, *, last: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The [frames, classes] that `samples` complete, and the next state."""
        outputs = self._call("stream", audio=samples, state=state, last=last)
        return outputs["log_probs"].numpy(), outputs["state"].numpy()

    def _call(self, signature: str, **inputs: np.ndarray | bool) -> Any:
        with self._on_device():
            tensors = {name: self._tensor(value) for name, value in inputs.items()}
            return self._loaded.signatures[signature](**tensors)
