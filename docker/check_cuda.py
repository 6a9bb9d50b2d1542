"""Asks TensorFlow's own C++ lookups for each CUDA file. Runs in the GPU image, with no GPU.

TensorFlow looks for none of them until it has found a driver, and offers no Python call that
does. So this calls the C++ functions by their mangled names, which holds for x86-64 Linux and may
need mending for another TensorFlow release.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import tensorflow as tf

LIBRARIES = (
    "CudaRuntime",
    "Cublas",
    "CublasLt",
    "Cudnn",
    "Cufft",
    "Cupti",
    "Cusolver",
    "Cusparse",
    "Nccl",
    "Nvrtc",
    "Nvshmem",
)
STRING_VIEW = "St17basic_string_viewIcSt11char_traitsIcEE"
STATUS_OK = 1

framework = ctypes.CDLL(str(Path(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2")))


def call(symbol: str) -> list[int]:
    """The machine words of a C++ result. An argument, if there is one, is an empty string_view."""
    result = (ctypes.c_size_t * 8)()
    framework[symbol](result, ctypes.c_size_t(0), b"")
    return list(result)


def library_path(name: str) -> str | None:
    function = f"Get{name}DsoHandle"
    status, handle, *_ = call(f"_ZN3tsl8internal9DsoLoader{len(function)}{function}Ev")
    if status != STATUS_OK:
        return None
    # glibc's handle is a link_map, whose second word points to the file's name.
    return ctypes.string_at(ctypes.c_size_t.from_address(handle + 8).value).decode()


def ptxas_path() -> str | None:
    status, text, size, *_ = call(f"_ZN15stream_executor19FindPtxAsExecutableB5cxx11E{STRING_VIEW}")
    return ctypes.string_at(text, size).decode() if status == STATUS_OK else None


def libdevice_path() -> str:
    text, size, *_ = call(f"_ZN3xla3gpu5nvptx13LibDevicePathB5cxx11E{STRING_VIEW}")
    return ctypes.string_at(text, size).decode()


def wheel_libraries() -> list[Path]:
    """Every library in the wheels, less the copies that carry a full version, as in .so.3.9.1."""
    files = sorted(Path(tf.sysconfig.get_lib()).parent.glob("nvidia/*/lib/lib*.so.*"))
    return [file for file in files if file.with_name(file.name.rsplit(".", 2)[0]) not in files]


def loaded_by_name(library: Path) -> str | None:
    """cuDNN, for one, opens its parts later and by name, so the loader must know them all."""
    try:
        ctypes.CDLL(library.name)
    except OSError as error:
        print(error)
        return None
    return str(library)


def main() -> None:
    paths = {name: library_path(name) for name in LIBRARIES}
    paths |= {"ptxas": ptxas_path(), "libdevice": libdevice_path()}
    paths |= {file.name: loaded_by_name(file) for file in wheel_libraries()}

    missing = [name for name, path in paths.items() if not (path and Path(path).is_file())]
    for name, path in paths.items():
        print(f"{name:<45} {'MISSING' if name in missing else os.path.normpath(str(path))}")
    if missing:
        sys.exit(f"error: not found: {', '.join(missing)}")
    subprocess.run([str(paths["ptxas"]), "--version"], check=True)


if __name__ == "__main__":
    main()
