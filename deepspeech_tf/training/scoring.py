"""Running a run's best checkpoint over a corpus: no shuffling, augmentation or gradient."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from deepspeech_tf.artifacts import checkpoints
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.model.acoustic import trained_network
from deepspeech_tf.model.ctc import ctc_loss
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.ctc_model import TEXT_HEAD
from deepspeech_tf.loading.batches import Batch, BatchLoader
from deepspeech_tf.cluster.devices import mirrored_strategy, visible_devices
from deepspeech_tf.cluster.tf_errors import explained_failures
from deepspeech_tf.loading.pipeline import on_replicas, reading, scoring_batches


@dataclasses.dataclass(frozen=True)
class Scored:
    """`log_probs` is [frames, classes]. `loss` is None if the text cannot be spelt or aligned."""

    index: int
    log_probs: np.ndarray
    loss: float | None


class CheckpointScorer:
    def __init__(self, checkpoint_dir: str | Path, batch_size: int) -> None:
        checkpoint = checkpoints.read_best(checkpoint_dir)
        self.spec, self.step, self._batch_size = checkpoint.spec, checkpoint.step, batch_size
        devices = visible_devices()
        self._strategy, self._on_gpu = mirrored_strategy(*devices), "GPU" in devices[0]
        with self._strategy.scope():
            weights = checkpoint.inference_weights
            self._network = trained_network(self.spec.model, self.spec.classes, weights)

    def _score(self, batch: Batch) -> tuple[tf.Tensor, ...]:
        heads, frames = self._network(
            batch.features, batch.windows, mode=Mode(use_cudnn=self._on_gpu)
        )
        logits, labels = heads[TEXT_HEAD], batch.labels["characters"]
        ctc = ctc_loss(logits, frames, *labels, blank=self.spec.alphabet.blank, on_gpu=self._on_gpu)
        log_probs = tf.nn.log_softmax(logits)
        return batch.positions, batch.weights, log_probs, frames, ctc.losses, ctc.is_scored

    def score(self, utterances: Sequence[Utterance]) -> Iterator[Scored]:
        """Shortest first. A clip that has become unreadable is logged and left out."""
        loader = BatchLoader(utterances, self.spec)
        batches, dataset = scoring_batches(self._strategy, loader, self._batch_size)
        run = on_replicas(self._strategy, self._score, dataset.element_spec)
        with explained_failures("Lower --batch_size."), reading(dataset) as loaded:
            for indices, batch in zip(batches, loaded, strict=False):
                for result in self._strategy.experimental_local_results(run(batch)):
                    positions, weights, log_probs, frames, losses, has_loss = (
                        t.numpy() for t in result
                    )
                    for row in np.flatnonzero(weights):
                        loss = float(losses[row]) if has_loss[row] else None
                        rows = np.ascontiguousarray(log_probs[: frames[row], row])
                        yield Scored(int(indices[positions[row]]), rows, loss)
