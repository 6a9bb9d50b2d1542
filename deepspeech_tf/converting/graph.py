"""From a TensorFlow function to an ONNX graph. Only this module knows tf2onnx."""

import logging
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import keras
import onnx
import tensorflow as tf
import tf2onnx

from deepspeech_tf.artifacts.onnx_files import all_graphs
from deepspeech_tf.startup import native_stderr_held_back

_OPSET = 17
_Network = TypeVar("_Network")


def without_values(build: Callable[[], _Network]) -> _Network:
    """A network whose weights take no memory, for `convert` and `Holding`.

    With oneDNN, TensorFlow never gives back what it has once taken for a large tensor.
    """
    with tf.Graph().as_default():
        return build()


class Holding(keras.StatelessScope):
    """Within it, each of `weights` reads as the value of its name, which is fetched at each use."""

    def __init__(self, weights: Mapping[str, keras.Variable], values: Mapping[str, Any]) -> None:
        super().__init__()
        self._names, self._values = {id(each): name for name, each in weights.items()}, values

    def get_current_value(self, variable: keras.Variable) -> tf.Tensor | None:
        name = self._names.get(id(variable))
        return None if name is None else tf.convert_to_tensor(self._values[name], variable.dtype)


def convert(
    function: Callable[..., dict[str, tf.Tensor]],
    inputs: Mapping[str, tuple[list[Any], tf.DType]],
    weights: Mapping[str, keras.Variable],
) -> onnx.ModelProto:
    """A graph that takes `inputs`, and then each of `weights` under its name.

    The converter never sees a weight's values. So it works on a model of any size, and cannot fold
    a weight together with a constant that would spoil its quantisation.
    """
    specs = [tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in inputs.items()]
    # Given its full shape, the converter would fill a stand-in for each weight.
    specs += [tf.TensorSpec([None] * w.ndim, w.dtype, name) for name, w in weights.items()]

    def with_weights(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        given = zip(weights.items(), tensors[len(inputs) :], strict=True)
        with Holding(weights, {name: tf.ensure_shape(t, w.shape) for (name, w), t in given}):
            return function(*tensors[: len(inputs)])

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # The result is tried out instead.
    # To survive a failed pass it would copy the graph before each, which triples its time.
    os.environ["TF2ONNX_CATCH_ERRORS"] = "false"
    with native_stderr_held_back():
        model, _ = tf2onnx.convert.from_function(
            tf.function(with_weights, autograph=False),
            specs,
            opset=_OPSET,
            custom_op_handlers={"FloorDiv": (_floor_division, [])},
        )
    hoist_loop_constants(model.graph)
    for graph in all_graphs(model.graph):
        for node in graph.node:
            node.ClearField("name")  # Nothing reads it, and it counts in a small int8 model.
    return model


def _floor_division(graph: Any, node: Any, name: str, arguments: Any) -> None:
    """Of integers. tf2onnx's own rounds towards zero, so that -(-n // s) would lose a frame."""
    dividend, divisor = node.input
    remainder = graph.make_node("Mod", [dividend, divisor])
    multiple = graph.make_node("Sub", [dividend, remainder.output[0]])
    graph.replace_inputs(node, [multiple.output[0], divisor])
    node.type = "Div"


def hoist_loop_constants(model_graph: onnx.GraphProto) -> None:
    """Have each loop read what it never changes from outside.

    TensorFlow passes every such tensor round the loop. A weight would then be copied at each turn,
    and the runtime could not pack it for its products.
    """
    for graph in all_graphs(model_graph):
        for loop in graph.node:
            if loop.op_type == "Loop":
                _hoist(loop, graph)


def _hoist(loop: onnx.NodeProto, outer: onnx.GraphProto) -> None:
    # The loop and its body take a count and a condition first. The body gives a condition first.
    body = onnx.helper.get_node_attr_value(loop, "body")
    for index in reversed(range(len(loop.input) - 2)):
        inside, outside = body.input[index + 2].name, loop.input[index + 2]
        if body.output[index + 1].name == inside:
            _replace(body, inside, outside)
            _replace(outer, loop.output[index], outside)
            del body.input[index + 2], body.output[index + 1]
            del loop.input[index + 2], loop.output[index]


def _replace(graph: onnx.GraphProto, old: str, new: str) -> None:
    for each in all_graphs(graph):
        for node in each.node:
            if old in node.input:
                node.input[:] = [new if name == old else name for name in node.input]
