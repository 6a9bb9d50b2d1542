"""An export's signatures, with NumPy arrays in and out."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deepspeech_tf.errors import UserError
from deepspeech_tf.startup import import_tensorflow_quietly, native_stderr_held_back


def turn_off_onednn() -> None:
    """oneDNN keeps a kernel for each batch shape it meets, so memory climbs with varied audio.

    This affects the whole process, training included, so it is for the commands alone.
    """
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


class ExportedModel:
    """The only code here that touches TensorFlow, which it imports when first made."""

    def __init__(self, version: Path) -> None:
        import_tensorflow_quietly()
        import tensorflow as tf

        try:
            with native_stderr_held_back():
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
        lengths = np.array([len(clip) for clip in clips], np.int32)
        audio = np.zeros((len(clips), lengths.max()), np.float32)
        for row, clip in zip(audio, clips, strict=True):
            row[: len(clip)] = clip
        outputs = self._loaded.signatures["serving_default"](
            audio=self._tensor(audio), lengths=self._tensor(lengths)
        )
        rows = zip(outputs["log_probs"].numpy(), outputs["frame_lengths"].numpy(), strict=True)
        return [row[:frames] for row, frames in rows]

    def continue_stream(
        self, samples: np.ndarray, state: np.ndarray, *, last: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The [frames, classes] that `samples` complete, and the next state."""
        outputs = self._loaded.signatures["stream"](
            audio=self._tensor(samples), state=self._tensor(state), last=self._tensor(last)
        )
        return outputs["log_probs"].numpy(), outputs["state"].numpy()
