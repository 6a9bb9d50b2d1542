"""A SavedModel under TensorFlow, on one device."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deepspeech_tf.acoustic.batching import padded_batch
from deepspeech_tf.cluster.devices import require_kernels
from deepspeech_tf.errors import UserError
from deepspeech_tf.startup import native_stderr_held_back

CPU = "/CPU:0"


class SavedModelRuntime:
    devices = 1

    def __init__(self, version: Path, device: str, *, owns_process: bool) -> None:
        name = take_device(device, hide_other_gpus=owns_process)
        self.rounds_shapes = name != CPU  # On a CPU the padding would cost time and save none.
        self._device = name
        with tf.device(name):
            self._loaded = tf.saved_model.load(str(version))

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
        with tf.device(self._device):
            tensors = {name: tf.constant(value) for name, value in inputs.items()}
            return self._loaded.signatures[signature](**tensors)


def take_device(device: str, *, hide_other_gpus: bool) -> str:
    """TensorFlow's name for the device that `--device` asks for.

    TensorFlow takes some memory on every GPU that it sees. Hiding the others lasts as long as the
    process, and would keep a training run or a second model off them.
    """
    with native_stderr_held_back():
        present = tf.config.list_physical_devices("GPU")
        visible = tf.config.get_visible_devices("GPU")
    kind, _, number = device.partition(":")
    chosen = [] if kind == "cpu" else present[int(number) :][:1] if number else visible[:1]
    if kind == "gpu" and not (chosen and chosen[0] in visible):
        usable = ", ".join(f"gpu:{present.index(gpu)}" for gpu in visible) or "no GPU"
        raise UserError(
            f"--device={device} is not there: TensorFlow can use {usable}. Choose another device, "
            "or run `deepspeech-tf doctor` to find out why."
        )
    require_kernels(chosen, ", or give --device=cpu")
    if hide_other_gpus and chosen != visible:
        with contextlib.suppress(RuntimeError):  # TensorFlow has started, and they are fixed.
            tf.config.set_visible_devices(chosen, "GPU")
            visible = chosen
    with native_stderr_held_back():
        tf.config.list_logical_devices()  # Starts the devices, which is noisy.
    return f"/GPU:{visible.index(chosen[0])}" if chosen else CPU
