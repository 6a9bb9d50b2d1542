"""What a run does with a frozen pretrained network before its first step."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from deepspeech_tf.artifacts.frozen_weights import (
    FrozenWeights,
    Weights,
    digests_of,
    frozen_file,
    store_once,
)
from deepspeech_tf.cluster.signals import StopRequests
from deepspeech_tf.cluster.workers import Workers
from deepspeech_tf.errors import TrainingStopped
from deepspeech_tf.loading.encoder_cache import EncoderCache
from deepspeech_tf.training.inputs import Inputs


class FrozenNetwork:
    """The weights `names`, which no step changes."""

    def __init__(self, weights: Weights, names: list[str], workers: Workers) -> None:
        self._weights, self._workers = weights, workers
        self._digests = digests_of(weights, names)

    def stored_in(self, folder: Path) -> FrozenWeights | None:
        if not self._digests:
            return None
        frozen = frozen_file(folder, self._digests)
        if self._workers.cluster.is_chief:
            store_once(frozen, self._weights)
        return frozen

    def cached(self, inputs: Inputs, folder: str | None, stops: StopRequests) -> Inputs:
        """`inputs`, reading this network's states, which are first computed where they lack."""
        cache, cluster = (
            EncoderCache(folder, inputs.spec.model, self._digests),
            self._workers.cluster,
        )
        rows = [*inputs.train.utterances, *inputs.dev_utterances]
        work = cache.fill(rows, self._weights, cluster.index / max(len(cluster.addresses), 1))
        self._finish_together(work, stops)
        return inputs.reading(cache)

    def _finish_together(self, work: Iterator[None], stops: StopRequests) -> None:
        """Workers confer after each batch, so that one with less to do does not time out."""
        while True:
            is_done = next(work, True) is True
            stops.expect_progress()
            done, flags = zip(*self._workers.exchange([is_done, stops.flags]), strict=True)
            if signal := stops.adopt(np.any(flags, axis=0)):
                raise TrainingStopped(signal)
            if all(done):
                return
