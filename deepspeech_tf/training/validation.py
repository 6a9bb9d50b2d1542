"""Scoring the dev set during training, shared out over all replicas."""

import collections
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deepspeech_tf.decoding.greedy import best_path
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.ctc_model import TEXT_HEAD
from deepspeech_tf.text.error_rates import count_errors
from deepspeech_tf.loading.batches import Batch, BatchLoader
from deepspeech_tf.training.update.variables import RunVariables
from deepspeech_tf.training.update.objective import Head
from deepspeech_tf.loading.pipeline import on_replicas, reading, scoring_batches
from deepspeech_tf.cluster.signals import StopRequests
from deepspeech_tf.cluster.workers import Workers

_SAMPLES = 5


class DevScores(NamedTuple):
    scores: dict[str, float]
    """`dev_loss`, `dev_wer`, `dev_cer` and each extra head's."""
    unread: frozenset[int]
    """The indices of the utterances that could not be read, and so are not in the scores."""


class Validator:
    def __init__(self, workers: Workers, learner: RunVariables, loader: BatchLoader, batch_size: int) -> None:
        self._workers, self._learner, self._loader = workers, learner, loader
        self._batches, self._dataset = scoring_batches(workers.strategy, loader, batch_size)
        self._run = on_replicas(workers.strategy, self._score, self._dataset.element_spec)

    def _score(self, batch: Batch) -> Any:
        objective = self._learner.objective
        logits, frames = objective.logits(batch, Mode(use_cudnn=objective.on_gpu))
        results = objective.score(batch, logits, frames)
        heads = {name: (logits[name], ctc.losses, ctc.is_scored) for name, ctc in results.items()}
        return batch.positions, batch.weights, frames, heads

    def _rows(self) -> Iterator[tuple[int, Head, list[int], float | None]]:
        """For each of this worker's rows and each head: the index, best path and loss."""
        with reading(self._dataset) as loaded:
            for indices, batch in zip(self._batches, loaded, strict=False):
                for result in self._workers.strategy.experimental_local_results(self._run(batch)):
                    positions, weights, frames, heads = tf.nest.map_structure(
                        lambda t: t.numpy(), result
                    )
                    for row in np.flatnonzero(weights):
                        for head in self._learner.objective.heads:
                            logits, losses, is_scored = heads[head.name]
                            path = best_path(logits[: frames[row], row], head.alphabet.blank)
                            loss = float(losses[row]) if is_scored[row] else None
                            yield int(indices[positions[row]]), head, path, loss

    def samples(self) -> list[tuple[str, str]]:
        """A few references with their transcripts, from this worker alone."""
        pairs = []
        with self._learner.averaged_weights():
            for index, head, path, _ in self._rows():
                if head.name == TEXT_HEAD:
                    pairs.append((self._loader.utterances[index].text, head.alphabet.decode(path)))
                if len(pairs) == _SAMPLES:
                    break
        return pairs

    def evaluate(self, stops: StopRequests) -> DevScores | None:
        """None if a signal cut it short."""
        totals: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
        utterances, heard = self._loader.utterances, set()
        with self._learner.averaged_weights():
            for index, head, path, loss in self._rows():
                stops.expect_progress()
                if any(stops.flags):
                    break
                heard.add(index)
                for name, fraction in self._fractions(utterances[index].text, head, path, loss):
                    totals[name] += fraction
        ours = {name: fraction.tolist() for name, fraction in totals.items()}
        flags, indices, sums = zip(*self._workers.exchange([stops.flags, [*heard], ours]), strict=True)
        if stops.adopt(np.any(flags, axis=0)):
            return None
        totals.clear()
        for theirs in sums:
            for name, fraction in theirs.items():
                totals[name] += fraction
        scores = {
            k: float(top / bottom) if bottom else np.nan for k, (top, bottom) in totals.items()
        }
        return DevScores(scores, frozenset(range(len(utterances))).difference(*indices))

    def _fractions(
        self, text: str, head: Head, path: list[int], loss: float | None
    ) -> Iterator[tuple[str, tuple[float, int]]]:
        prefix = "dev" if head.name == TEXT_HEAD else f"dev_{head.name}"
        yield f"{prefix}_loss", (loss or 0.0, loss is not None)
        pairs: dict[str, tuple[Any, Any]] = {}
        if head.labels == "characters":
            words = head.alphabet.decode(path).split()
            pairs = {"wer": (text.split(), words), "cer": (text, " ".join(words))}
        elif (phonemes := self._loader.label_ids(text, head.labels)) is not None:
            pairs = {"per": (phonemes, path)}
        for name, (reference, hypothesis) in pairs.items():
            counts = count_errors(reference, hypothesis)
            yield f"{prefix}_{name}", (counts.errors, counts.reference_length)
