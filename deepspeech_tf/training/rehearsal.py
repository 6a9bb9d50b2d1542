"""The real training step on made-up features, for `doctor` and the benchmarks."""

import dataclasses
import string
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from deepspeech_tf.artifacts.encoder_choice import choose_encoder
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.cluster.devices import mirrored_strategy
from deepspeech_tf.config.model import FeatureConfig, TextConfig
from deepspeech_tf.config.training import TrainConfig
from deepspeech_tf.loading.batches import Batch, Labels
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.training.assembly import Assembly
from deepspeech_tf.training.update.step import StepReport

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


class Rehearsal:
    """Each of `devices` gets the whole of each batch, so the global batch grows with them."""

    def __init__(
        self, config: TrainConfig, devices: Sequence[str], batches: Sequence[Batch]
    ) -> None:
        rows = len(batches[0].weights)
        self._config = config = dataclasses.replace(config, batch_size=rows * len(devices))
        strategy = mirrored_strategy(*devices)
        spec = ModelSpec(choose_encoder(config), TextConfig(), ALPHABET)
        self.assembly = Assembly(strategy, spec, config, on_gpu="GPU" in devices[0])

        # Time and label width are left open, as they are in a real run.
        signature = tf.nest.map_structure(
            lambda array: tf.TensorSpec([rows, *_open_shape(array)], array.dtype), batches[0]
        )
        copies = [batch for batch in batches for _ in devices]
        dataset = strategy.distribute_datasets_from_function(
            lambda _: tf.data.Dataset.from_generator(lambda: copies, output_signature=signature)
        )
        self._batches = list(dataset)
        self._step = self.assembly.train_step(dataset.element_spec)
        self._steps_done = 0

    def step(self, batch: int = 0) -> StepReport:
        self._steps_done += 1
        return self._step([self._batches[batch]], self._steps_done, self._config.learning_rate)
