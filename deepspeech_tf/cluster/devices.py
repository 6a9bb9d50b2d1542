"""Choosing this host's devices, and explaining their failures."""

import contextlib
import ctypes
import functools
import re
from collections.abc import Iterator

import tensorflow as tf

from deepspeech_tf.cluster.settings import DeviceConfig
from deepspeech_tf.cluster.signals import LOST_WORKER_ADVICE
from deepspeech_tf.errors import UserError
from deepspeech_tf.startup import native_stderr_held_back

CUDNN_LIBRARY, DRIVER_LIBRARY = "libcudnn.so.9", "libcuda.so.1"
# Compute capabilities, and a version as cuDNN numbers them.
_OLDEST_FOR_TENSORFLOW = (6, 0)
_OLDEST_FOR_NEW_CUDNN, _NEW_CUDNN = (7, 5), 9_11_00
# How CUDA, its driver and cuDNN each say that they have no code for a card.
NO_KERNEL = re.compile("no kernel image|NO_BINARY_FOR_GPU|ARCH_MISMATCH")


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
    require_kernels([present[index] for index in ids])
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
    require_kernels(tf.config.get_visible_devices("GPU"))
    return [f"/GPU:{index}" for index in range(len(gpus))] or ["/CPU:0"]


def describe_gpu(gpu: tf.config.PhysicalDevice) -> str:
    details = tf.config.experimental.get_device_details(gpu)
    capability = ".".join(map(str, details.get("compute_capability", ["unknown"])))
    name = details.get("device_name", "unnamed")
    return f"GPU {gpu.name.rpartition(':')[2]} ({name}, compute capability {capability})"


def missing_kernels(gpu: tf.config.PhysicalDevice) -> tuple[str, str] | None:
    """Why a card cannot work, and the cure. TensorFlow lists it anyway, and fails obscurely."""
    capability = tf.config.experimental.get_device_details(gpu).get("compute_capability")
    if capability is None or capability >= _OLDEST_FOR_NEW_CUDNN:
        return None
    if capability < _OLDEST_FOR_TENSORFLOW:
        return (
            "TensorFlow has no kernels below compute capability 6.0",
            "leave this card out of CUDA_VISIBLE_DEVICES",
        )
    # TensorFlow loads cuDNN before it lists any GPU, so this is the copy that it uses.
    version = ctypes.CDLL(CUDNN_LIBRARY).cudnnGetVersion()
    if version < _NEW_CUDNN:
        return None
    return (
        f"cuDNN 9.{version // 100 % 100} has no kernels below compute capability 7.5",
        "install the `gpu` extra or use the GPU image, which bring cuDNN 9.10",
    )


def require_kernels(gpus: list[tf.config.PhysicalDevice], other_cure: str = "") -> None:
    for gpu in gpus:
        if missing := missing_kernels(gpu):
            reason, cure = missing
            raise UserError(
                f"{describe_gpu(gpu)} is not supported, as {reason}: {cure}{other_cure}."
            )


def gpu_memory() -> int | None:
    """The bytes of the smallest visible GPU, if the driver tells. TensorFlow has no call for it."""
    sizes = []
    for gpu in tf.config.get_visible_devices("GPU"):
        try:
            driver = ctypes.CDLL(DRIVER_LIBRARY)
        except OSError:
            return None
        device, size = ctypes.c_int(), ctypes.c_size_t()
        if (
            driver.cuInit(0)
            or driver.cuDeviceGet(ctypes.pointer(device), int(gpu.name.rpartition(":")[2]))
            or driver.cuDeviceTotalMem_v2(ctypes.pointer(size), device)
        ):
            return None
        sizes.append(size.value)
    return min(sizes, default=None)


def _split_cpu(count: int) -> None:
    cpu = tf.config.list_physical_devices("CPU")[0]
    if len(tf.config.get_logical_device_configuration(cpu) or ()) < count:
        logical = [tf.config.LogicalDeviceConfiguration()] * count
        tf.config.set_logical_device_configuration(cpu, logical)


@contextlib.contextmanager
def explained_failures(memory_cure: str, has_peers: bool = False) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise UserError(f"Out of memory. {memory_cure}") from error
    except tf.errors.OpError as error:
        gist = " ".join(re.sub(r"\{\{.*?\}\}", "", error.message).split())[:400]
        if isinstance(error, tf.errors.ResourceExhaustedError):
            raise UserError(f"Out of memory. {memory_cure}") from error
        if NO_KERNEL.search(error.message):
            cards = " or ".join(map(describe_gpu, tf.config.get_visible_devices("GPU")))
            raise UserError(
                f"A CUDA library has no kernels for {cards}. Install the `gpu` extra or use the "
                "GPU image, then run `deepspeech-tf doctor`."
            ) from error
        if "Failed to call DoRnn" in error.message:  # All that cuDNN says when it lacks room.
            raise UserError(
                f"cuDNN failed, most likely for lack of GPU memory. {memory_cure} If that does not "
                "help, run `deepspeech-tf doctor`."
            ) from error
        if has_peers:
            raise UserError(
                f"A step failed, here or on another worker: {gist}\n{LOST_WORKER_ADVICE}"
            ) from error
        raise
