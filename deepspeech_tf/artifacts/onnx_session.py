"""Opening an ONNX file, in the same way for the export's trial and for its use."""

import os
from pathlib import Path
from typing import Any

from deepspeech_tf.errors import UserError

INSTALL_ONNX = "install the extra deepspeech-tf[onnx]"


def open_session(source: Path | bytes, folder: Path | None = None) -> Any:
    """An ONNX Runtime session on the CPU, which threads may share.

    A model that is given as bytes finds its external weights in `folder`.
    """
    try:
        import onnxruntime
    except ImportError:
        raise UserError(f"To run an ONNX export, {INSTALL_ONNX}.") from None
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors are raised too.
    # By default it counts the host's cores, even in a container that may use few of them.
    if hasattr(os, "sched_getaffinity"):
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Idle threads that spin would starve the decoder and the server.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if folder:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(folder))
    # It would plan, and keep, the memory for each length of audio that it meets.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
