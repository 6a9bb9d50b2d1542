"""Turning TensorFlow's run-time errors into advice."""

import contextlib
import re
from collections.abc import Iterator

import tensorflow as tf

from deepspeech_tf.cluster.devices import describe_gpu
from deepspeech_tf.cluster.signals import LOST_WORKER_ADVICE
from deepspeech_tf.errors import UserError

# How CUDA, its driver and cuDNN each say that they have no code for a card.
NO_KERNEL = re.compile("no kernel image|NO_BINARY_FOR_GPU|ARCH_MISMATCH")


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
