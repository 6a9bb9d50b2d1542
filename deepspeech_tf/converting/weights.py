"""Putting the weights into a converted graph, as they are or as int8."""

from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.helper import make_node

from deepspeech_tf.artifacts.onnx_files import all_graphs

_LARGEST = 127
# Without VNNI, an x86 processor adds two products of a uint8 and an int8 in 16 bits: 2 * 255 * 64
# fits. uint8 weights are safe too, but take three times as long with VNNI.
_LARGEST_IN_PRODUCTS = 64


def store_float(
    graph: onnx.GraphProto, weights: Mapping[str, np.ndarray], names: Collection[str]
) -> None:
    """`names` are the inputs that `convert` made of weights."""
    for name in _take_inputs(graph, names):
        _add_constant(graph, name, np.asarray(weights[name], np.float32))


def store_int8(
    graph: onnx.GraphProto,
    weights: Mapping[str, np.ndarray],
    names: Collection[str],
    wide: Collection[str],
) -> None:
    """Each matrix gets a scale for each output channel. Biases, norms and tables stay float.

    The `wide` matrices are multiplied in integers. Any other is widened again as it is loaded:
    rounding its inputs would cost more time than it saves, and a recurrent layer would gather
    the errors.
    """
    nodes = [node for each in all_graphs(graph) for node in each.node]
    other_uses = {
        name
        for node in nodes
        for place, name in enumerate(node.input)
        if (node.op_type, place) != ("MatMul", 1)
    }
    integer, widening = set(), []
    for name in _take_inputs(graph, names):
        values = np.asarray(weights[name], np.float32)
        if not name.endswith("kernel"):
            _add_constant(graph, name, values)
            continue
        peaks = np.abs(values).reshape(-1, values.shape[-1]).max(axis=0)
        is_integer = name in wide and name not in other_uses
        largest = _LARGEST_IN_PRODUCTS if is_integer else _LARGEST
        scales = np.where(peaks > 0, peaks / largest, 1).astype(np.float32)
        _add_constant(graph, f"{name}/int8", np.rint(values / scales).astype(np.int8))
        _add_constant(graph, f"{name}/scales", scales)
        if is_integer:
            integer.add(name)
        else:
            # DequantizeLinear would run again at every call, where these two are folded.
            widening += [
                make_node("Cast", [f"{name}/int8"], [f"{name}/whole"], to=TensorProto.FLOAT),
                make_node("Mul", [f"{name}/whole", f"{name}/scales"], [name]),
            ]
    _insert(graph, 0, widening)
    if integer:
        _multiply_in_integers(graph, integer)


def _multiply_in_integers(graph: onnx.GraphProto, kernels: set[str]) -> None:
    for name, value in {"largest": _LARGEST, "least": 1e-20, "one": 1}.items():
        _add_constant(graph, f"int8/{name}", np.array(value, np.float32))
    _add_constant(graph, "int8/offset", np.array(_LARGEST + 1, np.uint8))
    for each in all_graphs(graph):
        for index, node in reversed([*enumerate(each.node)]):
            if node.op_type == "MatMul" and node.input[1] in kernels:
                replacement = _integer_product(node.input[0], node.input[1], node.output[0])
                del each.node[index]
                _insert(each, index, replacement)


def _integer_product(inputs: str, kernel: str, result: str) -> list[onnx.NodeProto]:
    """Each frame has its own scale, so neither padding nor a loud neighbour changes its result."""
    sizes, peak, floored, step, scaled, rounded, whole, wide, partly = (
        f"{result}/int8_{number}" for number in range(9)
    )
    return [
        make_node("Abs", [inputs], [sizes]),
        make_node("ReduceMax", [sizes], [peak], axes=[-1]),
        make_node("Max", [peak, "int8/least"], [floored]),
        make_node("Div", [floored, "int8/largest"], [step]),
        make_node("Div", [inputs, step], [scaled]),
        make_node("QuantizeLinear", [scaled, "int8/one", "int8/offset"], [rounded]),
        make_node("MatMulInteger", [rounded, f"{kernel}/int8", "int8/offset"], [whole]),
        make_node("Cast", [whole], [wide], to=TensorProto.FLOAT),
        make_node("Mul", [wide, f"{kernel}/scales"], [partly]),
        make_node("Mul", [partly, step], [result]),
    ]


def _take_inputs(graph: onnx.GraphProto, names: Collection[str]) -> list[str]:
    """Remove the weights from the graph's inputs, and name those that it uses."""
    used = {name for each in all_graphs(graph) for node in each.node for name in node.input}
    for value in [value for value in graph.input if value.name in names]:
        graph.input.remove(value)
    return [name for name in names if name in used]


def _add_constant(graph: onnx.GraphProto, name: str, values: np.ndarray) -> None:
    graph.initializer.add().CopyFrom(numpy_helper.from_array(values, name))


def _insert(graph: onnx.GraphProto, index: int, nodes: list[onnx.NodeProto]) -> None:
    for node in reversed(nodes):
        graph.node.insert(index, node)
