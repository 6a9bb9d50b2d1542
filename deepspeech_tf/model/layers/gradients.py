"""Backward passes that keep less than TensorFlow's own would."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from deepspeech_tf.model.mode import Mode

WithGradient = tuple[tf.Tensor, Callable[[tf.Tensor], Any]]


def custom_gradient(function: Callable[..., tuple[Any, Callable[..., Any]]]) -> Callable[..., Any]:
    """`tf.custom_gradient`, which would keep the backward function, and so its graph, for good.

    Here the graph owns that function, and TensorFlow's registry gets a weak reference.
    """

    def owned_by_graph(*inputs: tf.Tensor) -> tuple[Any, Callable[..., Any]]:
        outputs, backward = function(*inputs)
        graph = tf.compat.v1.get_default_graph()
        graph.backward_functions = [*getattr(graph, "backward_functions", []), backward]
        weak = weakref.proxy(backward)
        return outputs, lambda *upstream: weak(*upstream)

    return tf.custom_gradient(function if tf.executing_eagerly() else owned_by_graph)


def apply(function: Callable[..., WithGradient], mode: Mode, *inputs: tf.Tensor) -> tf.Tensor:
    """Run a function that returns its own gradient too. An export gets only the plain ops."""
    return custom_gradient(function)(*inputs) if mode.training else function(*inputs)[0]


def recomputed(
    layer: Callable[[tf.Tensor], tf.Tensor], inputs: tf.Tensor, variables: Sequence[tf.Variable]
) -> tf.Tensor:
    """`layer(inputs)`, keeping only `inputs` for the backward pass, which runs the layer again.

    The control dependencies are what saves memory in a graph. Without them Grappler merges the
    two runs, or the executor starts every layer's second run at once.
    """
    with tf.control_dependencies([inputs]):
        outputs = tf.stop_gradient(layer(inputs))

    def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
        with tf.control_dependencies([upstream]), tf.GradientTape() as tape:
            same_inputs = tf.identity(inputs)
            tape.watch(same_inputs)
            same_outputs = layer(same_inputs)
        downstream, *others = tape.gradient(same_outputs, [same_inputs, *variables], upstream)
        with tf.control_dependencies(others):
            return [tf.identity(downstream), *others]

    # Variables go in as tensors, since custom_gradient's search for them fails under a strategy.
    attach = custom_gradient(lambda *_: (tf.identity(outputs), gradient))
    return attach(inputs, *map(tf.convert_to_tensor, variables))
