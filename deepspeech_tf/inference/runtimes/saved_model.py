"""A SavedModel under TensorFlow, on one device."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.inference.runtimes.shapes import padded_batch
from deepspeech_tf.startup import import_tensorflow_quietly, use_onednn


class SavedModelRuntime:
    """TensorFlow is imported when the first one is made."""

    def __init__(
        self, version: Path, encoder: EncoderConfig, device: str, *, owns_process: bool
    ) -> None:
        if owns_process:
            use_onednn(encoder.gains_from_onednn)
        import_tensorflow_quietly()
        import tensorflow as tf

        from deepspeech_tf.inference.runtimes.placement import CPU, take_device

        name = take_device(device, hide_other_gpus=owns_process)
        self.rounds_shapes = name != CPU  # On a CPU the padding would cost time and save none.
        self._on_device = lambda: tf.device(name)
        with self._on_device():
            self._loaded = tf.saved_model.load(str(version))
        self._tensor = tf.constant

    def log_probs(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        outputs = self._call("serving_default", **padded_batch(clips, rounded=self.rounds_shapes))
        log_probs, frames = outputs["log_probs"].numpy(), outputs["frame_lengths"].numpy()
        return [log_probs[row, : frames[row]] for row in range(len(clips))]

    def continue_stream(
        self, samples: np.ndarray, state: np.ndarray, *, last: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._call("stream", audio=samples, state=state, last=last)
        return outputs["log_probs"].numpy(), outputs["state"].numpy()

    def _call(self, signature: str, **inputs: np.ndarray | bool) -> Any:
        with self._on_device():
            tensors = {name: self._tensor(value) for name, value in inputs.items()}
            return self._loaded.signatures[signature](**tensors)
