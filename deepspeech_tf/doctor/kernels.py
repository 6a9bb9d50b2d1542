"""Running each kernel that training relies on, beside a reference."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from deepspeech_tf.cluster.devices import mirrored_strategy
from deepspeech_tf.doctor.machine import Finding
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.model.ctc import ctc_loss
from deepspeech_tf.model.layers.rnn import Recurrent
from deepspeech_tf.model.mode import Draws, Mode
from deepspeech_tf.model.settings import LayerConfig

# Recent GPUs multiply float32 with 10 bits of mantissa (TF32).
_TOLERANCE = 5e-3
_LENGTHS = (20, 13, 7, 1)
_SPARE_FRAMES = 3  # The data loader rounds lengths up, so usually no row fills its batch.
# cuDNN's CTC takes up to 255 labels, and the CPU's takes over from there.
_LABEL_WIDTHS = (6, 255, 256)
WRONG_RESULT_CURE = "use the CUDA and cuDNN of the `gpu` extra or the image, and update the driver"


def recurrent_layer(device: str, rnn_type: str) -> Finding:
    """Keras's kernel, which is cuDNN on a GPU, against the portable kernel on the CPU."""
    layer = Recurrent(
        DeepSpeech2Config(rnn_type=rnn_type, n_hidden=32), LayerConfig(), 16, 0, name="rnn"
    )
    on_gpu, random = "GPU" in device, np.random.default_rng(0)
    for direction in layer.directions:
        direction.stock.use_cudnn = on_gpu
    for weight in layer.weights:
        weight.assign(random.normal(0, 0.2, weight.shape))
    inputs, lengths = (
        tf.constant(random.normal(size=(_LENGTHS[0] + _SPARE_FRAMES, 4, 16)), tf.float32),
        tf.constant(_LENGTHS),
    )

    def results(where: str, use_cudnn: bool) -> list[tf.Tensor]:
        mode = Mode(use_cudnn, Draws(0, tf.constant(1, tf.int64), tf.range(4), 4))
        dirty_memory(where)
        with tf.device(where), tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs, _ = layer(inputs, lengths, mode=mode)
            # A product, as in the network, so that a NaN in the padding shows.
            outputs *= tf.transpose(tf.sequence_mask(lengths, len(inputs), tf.float32))[:, :, None]
            loss = tf.nn.l2_loss(outputs)
        weights: list[keras.Variable] = layer.trainable_weights
        dirty_memory(where)
        return [outputs, *tape.gradient(loss, [inputs, *(weight.value for weight in weights)])]

    subject = f"{device} {'cuDNN' if on_gpu else 'Keras'} {rnn_type} against the portable kernel"
    return _agreement(subject, results(device, True), results("/CPU:0", False))


def ctc(device: str, form: str) -> Finding:
    """Padded batches through one graph, as in training, against another form on the CPU."""
    other, widths = ("dense", _LABEL_WIDTHS) if form == "sparse" else ("sparse", _LABEL_WIDTHS[:1])
    integers = [tf.TensorSpec(shape, tf.int32) for shape in ([None], [None, None], [None])]

    def results(where: str, form: str) -> list[tf.Tensor]:
        @tf.function(input_signature=[tf.TensorSpec([None, None, 8]), *integers], autograph=False)
        def run(*batch: tf.Tensor) -> list[tf.Tensor]:
            with tf.device(where):
                result = ctc_loss(*batch, blank=7, form=form, on_gpu="GPU" in where)
            return [result.losses, result.gradient]

        found = []
        for width in widths:
            dirty_memory(where)
            found += run(*_ctc_batch(width))
        return found

    subject = f"{device} {form} CTC of up to {max(widths)} labels against {other} on the CPU"
    return _agreement(subject, results(device, form), results("/CPU:0", other))


def all_reduce(devices: Sequence[str]) -> Finding:
    def total() -> tf.Tensor:
        context = tf.distribute.get_replica_context()
        own = tf.fill([1 << 16], tf.cast(context.replica_id_in_sync_group + 1, tf.float32))
        return context.all_reduce(tf.distribute.ReduceOp.SUM, own)

    strategy = mirrored_strategy(*devices)
    sums = strategy.experimental_local_results(tf.function(lambda: strategy.run(total))())
    expected = [np.full(1 << 16, sum(range(len(devices) + 1)))] * len(devices)
    return _agreement(f"All-reduce over {len(devices)} replicas", sums, expected)


def _ctc_batch(width: int) -> tuple[np.ndarray, ...]:
    """The arguments of `ctc_loss` for four rows: one of `width` labels, and three padded ones."""
    random, frames = np.random.default_rng(0), np.array([width + 14, *_LENGTHS[1:]], np.int32)
    # No label repeats, so the long row fits. The logits favour one alignment of it, as the dense
    # form goes wrong on a very large loss.
    labels = (random.integers(1, 7, size=(4, width)).cumsum(axis=1) % 7).astype(np.int32)
    logits = random.standard_normal((frames[0] + _SPARE_FRAMES, 4, 8), np.float32)
    logits[np.arange(width), 0, labels[0]] += 3
    return logits, frames, labels, np.array([width, 4, 0, 1], np.int32)


def dirty_memory(device: str) -> None:
    """Free blocks of NaN in many sizes. Fresh memory is zero, which hides what a kernel skips."""
    with tf.device(device):
        blocks = [tf.fill([1 << power], np.nan) for power in range(6, 21) for _ in range(8)]
    blocks[-1].numpy()  # Waits until all are written.


def _agreement(subject: str, found: Sequence[tf.Tensor], expected: Sequence[tf.Tensor]) -> Finding:
    pairs = zip(found, expected, strict=True)
    error = np.max([np.max(np.abs(np.subtract(a, b))) / np.max(np.abs(b)) for a, b in pairs])
    cure = "" if error <= _TOLERANCE else WRONG_RESULT_CURE
    return Finding(subject, f"largest relative difference {error:.1e}", cure)
