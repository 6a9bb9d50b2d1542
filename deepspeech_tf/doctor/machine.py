"""What is installed: versions, the driver, GPUs, CUDA libraries and audio formats."""

import contextlib
import ctypes
import dataclasses
import importlib.metadata
import importlib.util
import io
import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from deepspeech_tf.data.audio import load_audio
from deepspeech_tf.startup import usable_cores

_PACKAGES = (
    "deepspeech-tf",
    "tensorflow",
    "keras",
    "tensorflow-io",
    "numpy",
    "onnxruntime",
    "soundfile",
    "av",
)
# TensorFlow uses no GPU unless all of these load.
CUDA_LIBRARIES = (
    "libcudart.so.12",
    "libcublasLt.so.12",
    "libcublas.so.12",
    "libcufft.so.11",
    "libcusparse.so.12",
    "libcusolver.so.11",
    "libcudnn.so.9",
)
_FORMATS = {"WAV": "PCM_16", "FLAC": "PCM_16", "MP3": "MPEG_LAYER_III", "OGG": "OPUS"}
_NOT_LINUX = "none, as TensorFlow uses GPUs only on Linux, or on Windows under WSL 2"
_NO_DRIVER = (
    "none, as there is no NVIDIA driver, so the checks run on the CPU. To use a GPU in Docker, "
    "install the NVIDIA Container Toolkit and add --gpus all"
)


@dataclasses.dataclass(frozen=True)
class Finding:
    """It is a failure if it has a `cure`."""

    subject: str
    detail: str
    cure: str = ""

    def __str__(self) -> str:
        line = f"{'FAIL' if self.cure else 'ok':<5}{self.subject}: {self.detail}"
        return f"{line}\n     Likely cure: {self.cure}" if self.cure else line


def versions() -> Finding:
    packages = ", ".join(f"{name} {_version(name)}" for name in _PACKAGES)
    return Finding("Versions", f"Python {platform.python_version()}, {packages}")


def system() -> Finding:
    """It names no host or user, since the report is meant to be shared."""
    return Finding("System", f"{platform.platform()}, {usable_cores()} cores")


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "absent"


def audio_formats() -> Finding:
    failed = []
    for container, codec in _FORMATS.items():
        try:
            file = io.BytesIO()
            soundfile.write(file, np.sin(np.arange(8000) / 5) / 2, 16000, codec, format=container)
            load_audio(file.getvalue(), 16000)
        except Exception:
            failed.append(container)
    if failed:
        return Finding(
            "Audio", f"cannot read {', '.join(failed)}", "reinstall soundfile from its wheel"
        )
    return Finding("Audio", "reads WAV, FLAC, MP3 and Ogg, and M4A, WebM and video through PyAV")


def gpu_setup(gpus_seen: int) -> Iterator[Finding]:
    """The driver's view and the libraries, beside the count of GPUs that TensorFlow can use."""
    if sys.platform != "linux":
        yield Finding("GPU", _NOT_LINUX)
        return
    listed = _ask_driver()
    has_driver = bool(listed) or _loads("libcuda.so.1")
    for index, name, memory, driver in listed:
        yield Finding(f"GPU {index}", f"{name}, {memory}, driver {driver}")
    missing = [name for name in CUDA_LIBRARIES if not _loads(name)]
    state = f"cannot load {', '.join(missing)}" if missing else "all load"
    if not has_driver:
        yield Finding("GPU", _NO_DRIVER)
    if len(missing) == len(CUDA_LIBRARIES) and not has_driver:
        yield Finding("CUDA libraries", "not installed, and not needed without a GPU")
    elif missing and has_driver and not gpus_seen:
        yield Finding("CUDA libraries", state, "install the `gpu` extra, or use the GPU image")
    else:
        yield Finding("CUDA libraries", state)
    if has_driver and not gpus_seen and not missing:
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES")
        cure = (
            "update the driver to one for CUDA 12; TF_CPP_MIN_LOG_LEVEL=0 shows TensorFlow's reason"
        )
        if hidden is not None:
            cure = f"unset CUDA_VISIBLE_DEVICES, which is {hidden!r}"
        yield Finding("GPU", "the driver is there, and TensorFlow sees no GPU", cure)


def _ask_driver() -> list[list[str]]:
    fields = "index,name,memory.total,driver_version"
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return [row for line in answer.stdout.splitlines() if len(row := line.split(", ")) == 4]


def _loads(library: str) -> bool:
    # TensorFlow also looks inside NVIDIA's wheels, which the system's loader does not.
    wheels: Any = importlib.util.find_spec("nvidia")
    folders = wheels.submodule_search_locations if wheels else ()
    in_wheels = [path for folder in folders for path in Path(folder).glob(f"*/lib/{library}")]
    for path in (library, *in_wheels):
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(path))
            return True
    return False
