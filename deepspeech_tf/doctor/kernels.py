"""Running each kernel that training relies on, beside a reference."""

import dataclasses
import string
import time
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.cluster.devices import mirrored_strategy
from deepspeech_tf.doctor.machine import Finding
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.loading.batches import Batch, Labels
from deepspeech_tf.model.ctc import ctc_loss
from deepspeech_tf.model.layers.rnn import Recurrent
from deepspeech_tf.model.mode import Draws, Mode
from deepspeech_tf.model.settings import FeatureConfig, LayerConfig
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.training.resolver import choose_encoder
from deepspeech_tf.training.settings import TrainConfig
from deepspeech_tf.training.training_model import TrainingModel
from deepspeech_tf.training.update.step import StepReport

# Recent GPUs multiply float32 with 10 bits of mantissa (TF32).
_TOLERANCE = 5e-3
_LENGTHS = (20, 13, 7, 1)
# cuDNN's CTC takes up to 255 labels, and the CPU's takes over from there.
_LABEL_WIDTHS = (6, 255, 256)
WRONG_RESULT_CURE = "use the CUDA and cuDNN of the `gpu` extra or the image, and update the driver"
ALPHABET = Alphabet(tuple(" " + string.ascii_lowercase))
_LABELS_PER_SECOND = 7


def random_batch(model: FeatureConfig, seconds: Sequence[float], seed: int = 0) -> Batch:
    """Noise for features and random labels, in rows of the given lengths."""
    random, rows = np.random.default_rng(seed), len(seconds)
    windows = (np.array(seconds) * 1000 / model.feature_win_step).astype(np.int32)
    features = random.standard_normal((rows, windows.max(), model.feature_size), np.float32)
    features *= (np.arange(windows.max()) < windows[:, None])[:, :, None]
    lengths = np.ceil(np.array(seconds) * _LABELS_PER_SECOND).astype(np.int32)
    ids = random.integers(ALPHABET.blank, size=(rows, lengths.max()), dtype=np.int32)
    ones, positions = np.ones(rows, np.float32), np.arange(rows, dtype=np.int32)
    return Batch(features, windows, {"characters": Labels(ids, lengths)}, ones, positions, 0 * ones)


def _open_shape(array: np.ndarray) -> list[int | None]:
    """Past the rows, only the size of a feature vector is fixed."""
    return (
        [*[None] * (array.ndim - 2), array.shape[-1]]
        if array.ndim > 2
        else [None] * (array.ndim - 1)
    )


class SyntheticStep:
    """Each of `devices` gets the whole of each batch, so the global batch grows with them."""

    def __init__(
        self, config: TrainConfig, devices: Sequence[str], batches: Sequence[Batch]
    ) -> None:
        rows = len(batches[0].weights)
        self._config = config = dataclasses.replace(config, batch_size=rows * len(devices))
        strategy = mirrored_strategy(*devices)
        spec = ModelSpec(choose_encoder(config), TextConfig(), ALPHABET)
        self.training_model = TrainingModel(strategy, spec, config, on_gpu="GPU" in devices[0])

        # Time and label width are left open, as they are in a real run.
        signature = tf.nest.map_structure(
            lambda array: tf.TensorSpec([rows, *_open_shape(array)], array.dtype), batches[0]
        )
        copies = [batch for batch in batches for _ in devices]
        dataset = strategy.distribute_datasets_from_function(
            lambda _: tf.data.Dataset.from_generator(lambda: copies, output_signature=signature)
        )
        self._batches = list(dataset)
        self._step = self.training_model.train_step(dataset.element_spec)
        self._steps_done = 0

    def step(self, batch: int = 0) -> StepReport:
        self._steps_done += 1
        return self._step([self._batches[batch]], self._steps_done, self._config.learning_rate)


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
        tf.constant(random.normal(size=(20, 4, 16)), tf.float32),
        tf.constant(_LENGTHS),
    )

    def results(where: str, use_cudnn: bool) -> list[tf.Tensor]:
        mode = Mode(use_cudnn, Draws(0, tf.constant(1, tf.int64), tf.range(4), 4))
        _dirty_memory(where)
        with tf.device(where), tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs, _ = layer(inputs, lengths, mode=mode)
            # A product, as in the network, so that a NaN in the padding shows.
            outputs *= tf.transpose(tf.sequence_mask(lengths, dtype=tf.float32))[:, :, None]
            loss = tf.nn.l2_loss(outputs)
        weights: list[keras.Variable] = layer.trainable_weights
        _dirty_memory(where)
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
            _dirty_memory(where)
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


def training(devices: Sequence[str]) -> Finding:
    config = TrainConfig(train_files=("none",), checkpoint_dir="none", dropout_rate=0)
    seconds, steps = np.linspace(2.5, 3, 16).tolist(), 8
    synthetic = SyntheticStep(config, devices, [random_batch(config, seconds)])
    first, start = synthetic.step().losses["loss"], time.perf_counter()
    last = [synthetic.step() for _ in range(steps)][-1].losses["loss"]
    speed = steps * len(devices) * sum(seconds) / (time.perf_counter() - start)
    detail = f"loss {first:.1f} to {last:.1f}, {speed:,.0f} s of audio/s with the default model"
    return Finding(
        f"Training on {' '.join(devices)}", detail, "" if last < first else WRONG_RESULT_CURE
    )


def _ctc_batch(width: int) -> tuple[np.ndarray, ...]:
    """The arguments of `ctc_loss` for four rows: one of `width` labels, and three padded ones."""
    random, frames = np.random.default_rng(0), np.array([width + 14, *_LENGTHS[1:]], np.int32)
    # No label repeats, so the long row fits. The logits favour one alignment of it, as the dense
    # form goes wrong on a very large loss.
    labels = (random.integers(1, 7, size=(4, width)).cumsum(axis=1) % 7).astype(np.int32)
    logits = random.standard_normal((frames[0], 4, 8), np.float32)
    logits[np.arange(width), 0, labels[0]] += 3
    return logits, frames, labels, np.array([width, 4, 0, 1], np.int32)


def _dirty_memory(device: str) -> None:
    """Free blocks of NaN in many sizes. Fresh memory is zero, which hides what a kernel skips."""
    with tf.device(device):
        blocks = [tf.fill([1 << power], np.nan) for power in range(6, 21) for _ in range(8)]
    blocks[-1].numpy()  # Waits until all are written.


def _agreement(subject: str, found: Sequence[tf.Tensor], expected: Sequence[tf.Tensor]) -> Finding:
    pairs = zip(found, expected, strict=True)
    error = np.max([np.max(np.abs(np.subtract(a, b))) / np.max(np.abs(b)) for a, b in pairs])
    cure = "" if error <= _TOLERANCE else WRONG_RESULT_CURE
    return Finding(subject, f"largest relative difference {error:.1e}", cure)
