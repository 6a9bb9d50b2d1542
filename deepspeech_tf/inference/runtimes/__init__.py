"""Running an export. Only this package knows how each format is run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from deepspeech_tf.artifacts.export_folder import format_of
from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.runtimes.onnx import OnnxRuntime
from deepspeech_tf.inference.runtimes.saved_model import SavedModelRuntime


class Runtime(Protocol):
    """An export's model, with NumPy arrays in and out. Threads may share one."""

    @property
    def rounds_shapes(self) -> bool:
        """Whether each new shape of input costs time, so that callers should offer few."""

    def log_probs(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """[frames, classes] for each clip."""

    def continue_stream(
        self, samples: np.ndarray, state: np.ndarray, *, last: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The [frames, classes] that `samples` complete, and the next state."""


def load_runtime(
    version: Path, encoder: EncoderConfig, device: str, *, owns_process: bool
) -> Runtime:
    """A caller that `owns_process` allows choices that last as long as the process."""
    try:
        if format_of(version) == "onnx":
            return OnnxRuntime(version, encoder, device)
        return SavedModelRuntime(version, encoder, device, owns_process=owns_process)
    except (UserError, MemoryError, ImportError):
        raise
    except Exception as error:  # A damaged file raises any of a dozen kinds.
        reason = str(error).partition("\n")[0][:200]
        raise UserError(
            f"{version} cannot be loaded ({reason}): copy the whole export folder, or export again."
        ) from error
