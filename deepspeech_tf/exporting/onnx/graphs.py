"""Walking and tidying an ONNX graph, with the bodies of its loops and branches."""

from collections.abc import Iterator

import onnx


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Outer ones first."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from all_graphs(attribute.g)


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
