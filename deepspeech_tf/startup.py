"""Starting up quickly, and without TensorFlow's noise."""

import contextlib
import ctypes
import gc
import importlib.util
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator

from deepspeech_tf.errors import UserError

# A second thread would take the first one's stand-in for the real stderr, and put that back.
_stderr_lock = threading.RLock()


def use_onednn(is_wanted: bool) -> None:
    """Choose for the whole process, unless the user has or TensorFlow is imported already.

    oneDNN speeds up large products, yet TensorFlow leaves it off on processors without AVX-512.
    It also keeps a kernel for each shape that it meets, so memory climbs with varied audio.
    """
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", str(int(is_wanted)))


def usable_cores() -> int:
    """A container may use few of its host's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_freed_memory() -> None:
    """Have glibc reuse a step's tensors, for the whole process.

    Left alone, it returns them to the system, and page faults take a fifth of a small model's step.
    """
    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    if mallopt := _from_glibc("mallopt"):
        for option, megabytes in {trim_threshold: 256, top_pad: 64, mmap_threshold: 32}.items():
            mallopt(option, megabytes << 20)


def release_freed_memory() -> None:
    """Between jobs whose blocks differ in size, so that their peaks do not add up."""
    gc.collect()
    if malloc_trim := _from_glibc("malloc_trim"):
        malloc_trim(0)


def _from_glibc(function: str) -> Callable[..., int] | None:
    return getattr(ctypes.CDLL(None), function, None) if sys.platform == "linux" else None


def has_tensorflow() -> bool:
    """An install that is only for transcribing leaves it out."""
    return bool(sys.modules.get("tensorflow") or importlib.util.find_spec("tensorflow"))


def require_tensorflow() -> None:
    if not has_tensorflow():
        raise UserError(
            "This needs TensorFlow, which is not installed. Install deepspeech-tf again without "
            "--excludes. Only an ONNX export runs without it."
        )


def import_tensorflow_quietly() -> None:
    """Call before the first `import tensorflow`. TF_CPP_MIN_LOG_LEVEL=0 brings the noise back."""
    # Without this, TensorFlow takes all of every GPU's memory at once.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if "tensorflow" in sys.modules:
        return
    require_tensorflow()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        return
    with native_stderr_held_back(), collector_paused():
        importlib.import_module("tensorflow")
        gc.freeze()  # Scanning its modules for garbage is a third of a short run.
    logging.getLogger("tensorflow").setLevel(logging.ERROR)


@contextlib.contextmanager
def native_stderr_held_back() -> Iterator[None]:
    """Hide what C++ code prints, which ignores the log level at first; show it on a failure."""
    with _stderr_lock, tempfile.TemporaryFile() as held:
        sys.stderr.flush()
        real_stderr = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            os.write(real_stderr, held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(real_stderr, 2)
            os.close(real_stderr)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For making many objects that all stay, which the collector would scan again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
