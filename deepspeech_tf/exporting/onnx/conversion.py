"""From a TensorFlow function to an ONNX graph. Only this module knows tf2onnx."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import keras
import onnx
import tensorflow as tf
import tf2onnx

from deepspeech_tf.exporting.onnx.graphs import all_graphs, hoist_loop_constants
from deepspeech_tf.exporting.signatures import Inputs, Outputs
from deepspeech_tf.startup import native_stderr_held_back

_OPSET = 17


def convert(
    function: Callable[..., Outputs], inputs: Inputs, weights: Mapping[str, keras.Variable]
) -> onnx.ModelProto:
    """A graph that takes `inputs`, and then each of `weights` under its name.

    The converter never sees a weight's values. So it works on a model of any size, and cannot fold
    a weight together with a constant that would spoil its quantisation.
    """
    specs = [tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in inputs.items()]
    specs += [tf.TensorSpec(w.shape, w.dtype, name) for name, w in weights.items()]

    def with_weights(*tensors: tf.Tensor) -> Outputs:
        with keras.StatelessScope([*zip(weights.values(), tensors[len(inputs) :], strict=True)]):
            return function(*tensors[: len(inputs)])

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # The result is tried out instead.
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
