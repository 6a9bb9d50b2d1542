"""Opening an ONNX file, in the same way for the export's trial and for its use."""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from deepspeech_tf.startup import usable_cores

# The zero point of the inputs, as only those exports name it whose weights can overflow.
_FULL_RANGE_ZERO = "int8/zero"


def open_session(source: Path | bytes, folder: Path | None = None, threads: int = 0) -> Any:
    """An ONNX Runtime session on the CPU, which threads may share.

    A model that is given as bytes finds its external weights in `folder`. Each call uses up to
    `threads`, or else every core.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors are raised too.
    options.intra_op_num_threads = threads or usable_cores()
    # Idle threads that spin would starve the decoder and the server.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if folder:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(folder))
    # It would plan, and keep, the memory for each length of audio that it meets.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def all_graphs(graph: Any) -> Iterator[Any]:
    """Outer ones first."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_graphs(attribute.g)


def open_stored(path: Path, threads: int = 0) -> Any:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        can_overflow = content.find(_FULL_RANGE_ZERO.encode()) >= 0
    source = _with_unsigned_weights(path) if can_overflow else path
    return open_session(source, path.parent, threads)


def _with_unsigned_weights(path: Path) -> bytes:
    """Release 0.1 multiplied by weights of up to 127, which overflow on x86 without VNNI.

    As uint8 around 128 they give the same products on every processor.
    """
    import onnx

    model, kernels = onnx.load(path, load_external_data=False), set()
    for graph in all_graphs(model.graph):
        for node in graph.node:
            if node.op_type == "MatMulInteger" and node.input[2:] == [_FULL_RANGE_ZERO]:
                kernels.add(node.input[1])
                node.input[1] += "/unsigned"
                node.input.append(_FULL_RANGE_ZERO)
    for name in sorted(kernels):  # The runtime works these out once, as it loads.
        make, wrapped = onnx.helper.make_node, f"{name}/wrapped"
        model.graph.node.insert(0, make("Add", [wrapped, _FULL_RANGE_ZERO], [f"{name}/unsigned"]))
        model.graph.node.insert(0, make("Cast", [name], [wrapped], to=onnx.TensorProto.UINT8))
    return model.SerializeToString()
