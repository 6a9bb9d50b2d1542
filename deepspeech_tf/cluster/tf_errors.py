"""Turning TensorFlow's run-time errors into advice."""

import contextlib
import re
from collections.abc import Iterator

import tensorflow as tf

from deepspeech_tf.cluster.signals import LOST_WORKER_ADVICE
from deepspeech_tf.errors import UserError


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
