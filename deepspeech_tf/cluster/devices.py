"""Choosing this host's devices."""

import functools

import tensorflow as tf

from deepspeech_tf.config.training import DeviceConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.startup import native_stderr_held_back


def configure_devices(config: DeviceConfig) -> list[str]:
    """Make the chosen devices, and no other GPU, visible; return a name for each replica."""
    with native_stderr_held_back():
        present = tf.config.list_physical_devices("GPU")
    ids = config.gpu_ids or range(len(present) if config.num_gpus is None else config.num_gpus)
    if config.cpu_replicas:
        ids = ()
    if max(ids, default=-1) >= len(present):
        flag = "--gpu_ids" if config.gpu_ids else "--num_gpus"
        raise UserError(
            f"{flag} asks for GPU {max(ids)}, and TensorFlow sees {len(present)} GPUs. In Docker, "
            "add --gpus all; `deepspeech-tf doctor` looks for other causes."
        )
    try:
        if present:
            tf.config.set_visible_devices([present[index] for index in ids], "GPU")
        if (config.cpu_replicas or 1) > 1:
            _split_cpu(config.cpu_replicas or 1)
    except RuntimeError as error:
        raise UserError(
            "TensorFlow has already started with other devices, and cannot change them: train in "
            "a new process."
        ) from error
    if ids:
        return [f"/GPU:{index}" for index in range(len(ids))]
    return [f"/CPU:{index}" for index in range(config.cpu_replicas or 1)]


@functools.cache
def mirrored_strategy(*devices: str) -> tf.distribute.MirroredStrategy:
    """GPUs reduce through NCCL.

    Every strategy numbers its collectives from the same start, so a second one in a process would
    collide with the first. Hence the cache, and no collectives among CPUs, whose count may vary.
    """
    reduction = None if "GPU" in devices[0] else tf.distribute.ReductionToOneDevice()
    with native_stderr_held_back():
        return tf.distribute.MirroredStrategy(list(devices), reduction)


def visible_devices() -> list[str]:
    """Every GPU that TensorFlow may use, or else the CPU."""
    with native_stderr_held_back():
        gpus = tf.config.list_logical_devices("GPU")
    return [f"/GPU:{index}" for index in range(len(gpus))] or ["/CPU:0"]


def _split_cpu(count: int) -> None:
    cpu = tf.config.list_physical_devices("CPU")[0]
    if len(tf.config.get_logical_device_configuration(cpu) or ()) < count:
        logical = [tf.config.LogicalDeviceConfiguration()] * count
        tf.config.set_logical_device_configuration(cpu, logical)
