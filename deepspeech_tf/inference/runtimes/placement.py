"""Choosing the one device that TensorFlow runs an export on."""

import contextlib

import tensorflow as tf

from deepspeech_tf.errors import UserError
from deepspeech_tf.startup import native_stderr_held_back

CPU = "/CPU:0"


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
    if hide_other_gpus and chosen != visible:
        with contextlib.suppress(RuntimeError):  # TensorFlow has started, and they are fixed.
            tf.config.set_visible_devices(chosen, "GPU")
            visible = chosen
    with native_stderr_held_back():
        tf.config.list_logical_devices()  # Starts the devices, which is noisy.
    return f"/GPU:{visible.index(chosen[0])}" if chosen else CPU
