"""The portable recurrent kernel: stock ops, any device, any batch and length.

Only what must be serial runs in the loop over time: one product with the state, and the gates.
The input's projection and all weight gradients are single products over every frame.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from deepspeech_tf.model.layers import gradients
from deepspeech_tf.model.layers.rnn_cells import Cell, Tensors
from deepspeech_tf.model.mode import Mode


class Weights(NamedTuple):
    """As Keras stores them. A GRU's bias is [2, gates * units]: the input's, then the state's."""

    kernel: tf.Tensor
    recurrent_kernel: tf.Tensor
    bias: tf.Tensor


def run(
    cell: Cell,
    weights: Weights,
    inputs: tf.Tensor,
    lengths: tf.Tensor,
    initial: Tensors,
    *,
    differentiable: bool,
    on_cpu: bool = False,
) -> tuple[tf.Tensor, Tensors]:
    """Run over [time, batch, features], giving [time, batch, units] and each row's last state.

    Outputs past a row's length are finite and mean nothing.
    """
    time, batch = tf.shape(inputs)[0], tf.shape(inputs)[1]
    units = weights.recurrent_kernel.shape[0]
    is_padding = tf.cast(tf.range(time)[:, None] >= lengths, inputs.dtype)
    is_cpu_step = differentiable and on_cpu and not tf.executing_eagerly()
    loop = _on_one_thread if is_cpu_step else operator.call

    def forward(inputs: tf.Tensor, *rest: tf.Tensor) -> tuple[Tensors, Callable[..., Any]]:
        given, state = Weights(*rest[:3]), rest[3:]
        extended, projected = _project(cell, given, inputs, is_padding)
        outputs, last, kept = loop(_loop_forwards, cell, given, projected, state, differentiable)

        def backward(d_outputs: tf.Tensor, *d_last: tf.Tensor) -> Tensors:
            d_gates, d_initial = loop(_loop_backwards, cell, given, kept, d_outputs, d_last)
            d_inputs, d_weights = _weight_gradients(given, extended, state[0], outputs, d_gates)
            return (tf.reshape(d_inputs, tf.shape(inputs)), *d_weights, *d_initial)

        return (outputs, *last[1:]), backward

    if differentiable:
        outputs, *memory = gradients.custom_gradient(forward)(inputs, *weights, *initial)
    else:
        (outputs, *memory), _ = forward(inputs, *weights, *initial)
    outputs = tf.ensure_shape(outputs, [None, None, units])
    last_rows = tf.maximum(lengths - 1, 0) * batch + tf.range(batch)
    last_output = tf.where(lengths[:, None] > 0, tf.gather(_frames(outputs), last_rows), initial[0])
    return outputs, (last_output, *memory)


def reverse_by_length(values: tf.Tensor, lengths: tf.Tensor, mode: Mode) -> tf.Tensor:
    """`tf.reverse_sequence` of [time, batch, features], by whole frames, which is far faster."""
    time, batch = tf.range(tf.shape(values)[0])[:, None], tf.shape(values)[1]
    rows = tf.where(time < lengths, lengths - 1 - time, time) * batch + tf.range(batch)

    def reverse(tensor: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.reshape(tensor, [-1, values.shape[-1]]), rows)

    # The reversal is its own inverse, so it is its own gradient.
    return gradients.apply(lambda tensor: (reverse(tensor), reverse), mode, values)


def _on_one_thread(loop: Callable[..., Any], *arguments: Any) -> Any:
    """TensorFlow's usual executor spends longer scheduling a frame's small ops than they take."""
    with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
        options = {"autograph": False, "experimental_attributes": {"_noinline": True}}
        return tf.function(lambda: loop(*arguments), **options)()


def _frames(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, values.shape[-1]])


def _project(
    cell: Cell, weights: Weights, inputs: tf.Tensor, is_padding: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The inputs as [frames, features + 2], and their projection [time, batch, gates * units].

    Two more input columns add the bias and the padding's bias inside the product.
    """
    units, width = weights.recurrent_kernel.shape
    flag = tf.reshape(is_padding, [-1, 1])
    extended = tf.concat([_frames(inputs), tf.ones_like(flag), flag], axis=1)
    input_bias = tf.reshape(weights.bias, [-1, width])[:1]
    padding_bias = tf.repeat(tf.constant([cell.padding_bias], inputs.dtype), units, axis=1)
    projected = extended @ tf.concat([weights.kernel, input_bias, padding_bias], axis=0)
    return extended, tf.reshape(projected, [tf.shape(inputs)[0], tf.shape(inputs)[1], width])


def _frame_product(state: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    if state.dtype != tf.float32:
        return state @ matrix
    # oneDNN takes over MatMul but not this op, and its set-up outweighs so small a product.
    return tf.raw_ops.BatchMatMulV3(x=state, y=matrix, Tout=state.dtype)


def _per_frame(dtype: tf.DType, time: tf.Tensor, shape: Any) -> tf.TensorArray:
    return tf.TensorArray(dtype, time, element_shape=shape, clear_after_read=False)


def _loop_forwards(
    cell: Cell, weights: Weights, projected: tf.Tensor, initial: Tensors, keep: bool
) -> tuple[tf.Tensor, Tensors, list[tf.TensorArray]]:
    time = tf.shape(projected)[0]
    state_bias = weights.bias[1] if weights.bias.shape.rank == 2 else None
    shape = tf.TensorShape([None, weights.recurrent_kernel.shape[0]])

    def step(t: tf.Tensor, state: Tensors, arrays: list[tf.TensorArray]) -> tuple[Any, ...]:
        recurrent = _frame_product(state[0], weights.recurrent_kernel)
        if state_bias is not None:
            recurrent = tf.nn.bias_add(recurrent, state_bias)
        # A slice copies nothing, but in ONNX it takes more nodes than a gather.
        frame = projected[t] if keep else tf.gather(projected, t)
        state, kept = cell.step(frame, recurrent, state)
        values = (state[0], *kept) if keep else state[:1]
        return t + 1, state, [array.write(t, v) for array, v in zip(arrays, values, strict=True)]

    count = 1 + cell.kept_count if keep else 1
    arrays = [_per_frame(projected.dtype, time, shape) for _ in range(count)]
    _, last, (outputs, *kept) = tf.while_loop(
        lambda t, *_: t < time,
        step,
        (0, tuple(initial), arrays),
        shape_invariants=(tf.TensorShape([]), (shape,) * len(initial), [None] * count),
        parallel_iterations=1,
    )
    return outputs.stack(), last, kept


def _loop_backwards(
    cell: Cell,
    weights: Weights,
    kept: list[tf.TensorArray | tf.Tensor],
    d_outputs: tf.Tensor,
    d_last: Tensors,
) -> tuple[list[tf.Tensor], Tensors]:
    """The gates' gradients, each [frames, gates * units], and the initial state's."""
    d_outputs = tf.convert_to_tensor(d_outputs)
    time = tf.shape(d_outputs)[0]
    units, width = weights.recurrent_kernel.shape
    transposed = tf.transpose(weights.recurrent_kernel)

    def read(frames: tf.TensorArray | tf.Tensor, t: tf.Tensor) -> tf.Tensor:
        if isinstance(frames, tf.TensorArray):
            return frames.read(t)
        # Out of `_on_one_thread`, an array comes as a bare list.
        return tf.raw_ops.TensorListGetItem(
            input_handle=frames, index=t, element_shape=[-1, units], element_dtype=d_outputs.dtype
        )

    def step(t: tf.Tensor, d_state: Tensors, arrays: list[tf.TensorArray]) -> tuple[Any, ...]:
        d_state = (d_state[0] + d_outputs[t], *d_state[1:])
        d_gates, (direct, *rest) = cell.step_back(d_state, tuple(read(each, t) for each in kept))
        d_output = _frame_product(d_gates[-1], transposed)
        d_output = d_output if direct is None else d_output + direct
        arrays = [array.write(t, d) for array, d in zip(arrays, d_gates, strict=True)]
        return t - 1, (d_output, *rest), arrays

    count = weights.bias.shape.rank  # Only a state with its own bias has its own gradient.
    arrays = [_per_frame(d_outputs.dtype, time, [None, width]) for _ in range(count)]
    d_state = (tf.zeros_like(d_outputs[0]), *d_last)
    shapes = (tf.TensorShape([None, units]),) * len(d_state)
    _, d_initial, arrays = tf.while_loop(
        lambda t, *_: t >= 0,
        step,
        (time - 1, d_state, arrays),
        shape_invariants=(tf.TensorShape([]), shapes, [None] * count),
        parallel_iterations=1,
    )
    return [_frames(array.stack()) for array in arrays], d_initial


def _weight_gradients(
    weights: Weights,
    extended: tf.Tensor,
    initial: tf.Tensor,
    outputs: tf.Tensor,
    d_gates: list[tf.Tensor],
) -> tuple[tf.Tensor, Weights]:
    d_projected, d_recurrent = d_gates[0], d_gates[-1]
    # A transposed copy is faster than `transpose_b`, into which a bare transpose would be folded.
    d_inputs = d_projected @ tf.raw_ops.Snapshot(input=tf.transpose(weights.kernel))
    d_extended_kernel = tf.matmul(extended, d_projected, transpose_a=True)
    d_bias = d_extended_kernel[-2]
    if weights.bias.shape.rank == 2:
        d_bias = tf.stack([d_bias, tf.reduce_sum(d_recurrent, axis=0)])
    batch = tf.shape(initial)[0]
    d_recurrent_kernel = tf.matmul(initial, d_recurrent[:batch], transpose_a=True)
    d_recurrent_kernel += tf.matmul(_frames(outputs[:-1]), d_recurrent[batch:], transpose_a=True)
    return d_inputs, Weights(d_extended_kernel[:-2], d_recurrent_kernel, d_bias)
