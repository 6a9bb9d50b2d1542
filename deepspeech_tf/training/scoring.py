"""Running a model over a corpus, for dev and test scores alike: no augmentation or gradient."""

import collections
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deepspeech_tf.artifacts.checkpoints import Checkpoint
from deepspeech_tf.artifacts.frozen_weights import digests_of
from deepspeech_tf.artifacts.run_config import read_config
from deepspeech_tf.cluster.devices import mirrored_strategy, visible_devices
from deepspeech_tf.cluster.tf_errors import explained_failures
from deepspeech_tf.config.evaluation import ScoringConfig
from deepspeech_tf.data.plan import scoring_plan
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.loading.batches import Batch, BatchLoader, Rows
from deepspeech_tf.loading.clips import AudioClips, Clips
from deepspeech_tf.loading.encoder_cache import EncoderCache
from deepspeech_tf.loading.pipeline import distributed_batches, reading
from deepspeech_tf.model.ctc_model import CtcModel
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.replicas import on_replicas
from deepspeech_tf.training.update.objective import Head, Objective, heads_of

log = logging.getLogger(__name__)


class Scored(NamedTuple):
    """`log_probs` is [frames, classes]. There is no `loss` for a text that cannot be aligned."""

    row: int
    head: Head
    log_probs: np.ndarray
    loss: float | None


class Scorer:
    """Each pass gives every head's result on this worker's share of the rows, shortest first.

    A clip that has become unreadable is logged and left out.
    """

    def __init__(
        self, strategy: Any, objective: Objective, loader: BatchLoader, batch_size: int
    ) -> None:
        self._strategy, self._objective, self.loader = strategy, objective, loader
        durations = np.array([row.duration for row in loader.utterances])
        plan = self._plan = scoring_plan(durations, batch_size)
        front_end = objective.model.encoder.front_end
        self._dataset = distributed_batches(
            strategy, loader, front_end, lambda n: Rows(plan[n]), range(len(plan)), None
        )
        self._run = on_replicas(strategy, self._score, self._dataset.element_spec)

    def _score(self, batch: Batch) -> Any:
        objective = self._objective
        logits, frames = objective.model(batch.inputs, batch.lengths, mode=Mode(objective.on_gpu))
        heads = [
            (tf.nn.log_softmax(logits[name]), ctc.losses, ctc.is_scored)
            for name, ctc in objective.score(batch, logits, frames).items()
        ]
        return batch.positions, batch.weights, frames, heads

    def __iter__(self) -> Iterator[Scored]:
        with reading(self._dataset) as batches:
            for indices, batch in zip(self._plan, batches, strict=False):
                for result in self._strategy.experimental_local_results(self._run(batch)):
                    yield from self._rows(indices, *tf.nest.map_structure(np.asarray, result))

    def _rows(
        self, indices: np.ndarray, positions: Any, weights: Any, frames: Any, heads: list[Any]
    ) -> Iterator[Scored]:
        for row in np.flatnonzero(weights):
            for head, (log_probs, losses, fits) in zip(self._objective.heads, heads, strict=True):
                own = log_probs[: frames[row], row].copy()
                loss = float(losses[row]) if fits[row] else None
                yield Scored(int(indices[positions[row]]), head, own, loss)


def score_checkpoint(
    checkpoint: Checkpoint, utterances: Sequence[Utterance], config: ScoringConfig
) -> Iterator[Scored]:
    """The transcript's head alone, on every visible device."""
    spec, devices = checkpoint.spec, visible_devices()
    strategy = mirrored_strategy(*devices)
    with explained_failures("Lower --batch_size."):
        weights, clips = checkpoint.inference_weights, _clips(checkpoint, utterances, config)
        with strategy.scope():
            model = CtcModel(spec.model, spec.classes, from_cache=spec.model.is_cached)
        objective = Objective(model.with_weights(weights), heads_of(spec), "GPU" in devices[0])
        yield from Scorer(
            strategy, objective, BatchLoader(utterances, spec, clips), config.batch_size
        )


def _clips(checkpoint: Checkpoint, rows: Sequence[Utterance], config: ScoringConfig) -> Clips:
    model, frozen = checkpoint.spec.model, checkpoint.frozen
    if not (model.is_cached and frozen):
        if config.encoder_cache_dir:
            log.warning("--encoder_cache_dir has no effect, as this model has no frozen encoder.")
        return AudioClips(model)
    used = read_config(frozen.path.parent).get("encoder_cache_dir")
    folder = config.encoder_cache_dir or (used if used and os.path.isdir(used) else None)
    cache = EncoderCache(folder, model, digests_of(frozen, [*frozen]))
    collections.deque(cache.fill(rows, frozen), maxlen=0)
    return cache
