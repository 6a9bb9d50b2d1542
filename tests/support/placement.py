"""Where a traced graph's tensors would lie on a GPU, by TensorFlow's own registry of kernels."""

import collections
import functools

import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

_FUNCTION_CALLS = {"If", "StatelessIf", "While", "StatelessWhile", "Placeholder"}
_ALWAYS_ON_HOST = (tf.string, tf.resource)


def copies_to_host(function):
    """Each tensor that an op would wait for the GPU to hand back, with the ops that need it.

    Only the ops that the results and side effects depend on are counted, as only those run.
    """
    graph, copies = function.graph, collections.defaultdict(list)
    waiting = [*(tensor.op for tensor in graph.outputs), *graph.control_outputs]
    live = set(waiting)
    while waiting:
        op = waiting.pop()
        fresh = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - live
        live |= fresh
        waiting += fresh
    for op in live:
        for tensor, is_on_host in zip(op.inputs, _in_host_memory(op)[0], strict=True):
            if is_on_host and not _in_host_memory(tensor.op)[1][tensor.value_index]:
                copies[tensor.name].append(op.type)
    return dict(copies)


@functools.cache
def _in_host_memory(op):
    """For each input, and for each output."""
    if op.type in _FUNCTION_CALLS:
        wide = (tf.int32, *_ALWAYS_ON_HOST)
        inputs, outputs = ([t.dtype in wide for t in side] for side in (op.inputs, op.outputs))
        return [op.type.endswith("If") or each for each in inputs[:1]] + inputs[1:], outputs
    if op.type == "Cast" and op.get_attr("SrcT") == op.get_attr("DstT"):  # Grappler removes it.
        place = [_in_host_memory(op.inputs[0].op)[1][op.inputs[0].value_index]]
        return place, place
    kernel = None if "CPU" in op.device else _gpu_kernel(op)
    definition = op_def_registry.get(op.type)

    def flags(arguments, tensors):
        names = [argument.name for argument in arguments for _ in range(_count(op, argument))]
        return [
            kernel is None or name in kernel.host_memory_arg or tensor.dtype in _ALWAYS_ON_HOST
            for name, tensor in zip(names, tensors, strict=True)
        ]

    return flags(definition.input_arg, op.inputs), flags(definition.output_arg, op.outputs)


def _count(op, argument):
    if argument.type_list_attr:
        return len(op.get_attr(argument.type_list_attr))
    return op.get_attr(argument.number_attr) if argument.number_attr else 1


def _gpu_kernel(op):
    for device in ("GPU", "DEFAULT"):
        for kernel in _registered(op.type):
            if kernel.device_type == device and not kernel.label and _fits(op, kernel):
                return kernel
    return None


@functools.cache
def _registered(op_type):
    return kernels.get_registered_kernels_for_op(op_type).kernel


def _fits(op, kernel):
    return all(
        dtype.as_datatype_enum in constraint.allowed_values.list.type
        for constraint in kernel.constraint
        for dtype in tf.nest.flatten(op.get_attr(constraint.name))
        if isinstance(dtype, tf.DType)
    )
