"""Scoring the dev set during training, shared out over all replicas."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from deepspeech_tf.decoding.greedy import best_path
from deepspeech_tf.errors import UserError
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.network import TEXT_HEAD
from deepspeech_tf.text.error_rates import count_errors
from deepspeech_tf.training.batches import Batch, BatchLoader
from deepspeech_tf.training.learner import Learner
from deepspeech_tf.training.objective import Head
from deepspeech_tf.training.pipeline import on_replicas, scoring_batches
from deepspeech_tf.training.stopping import StopRequests
from deepspeech_tf.training.team import Team

_SAMPLES = 5


class Validator:
    def __init__(self, team: Team, learner: Learner, loader: BatchLoader, batch_size: int) -> None:
        self._team, self._learner, self._loader = team, learner, loader
        self._batches, self._dataset = scoring_batches(team.strategy, loader, batch_size)
        self._run = on_replicas(team.strategy, self._score, self._dataset.element_spec)

    def _score(self, batch: Batch) -> Any:
        objective = self._learner.objective
        logits, frames = objective.logits(batch, Mode(use_cudnn=objective.on_gpu))
        results = objective.score(batch, logits, frames)
        heads = {name: (logits[name], ctc.losses, ctc.is_scored) for name, ctc in results.items()}
        return batch.positions, batch.weights, frames, heads

    def _rows(self) -> Iterator[tuple[str, Head, list[int], float | None]]:
        """For each of this worker's rows and each head: the text, best path and loss."""
        for indices, batch in zip(self._batches, self._dataset, strict=False):
            for result in self._team.strategy.experimental_local_results(self._run(batch)):
                positions, weights, frames, heads = tf.nest.map_structure(
                    lambda t: t.numpy(), result
                )
                for row in np.flatnonzero(weights):
                    text = self._loader.utterances[indices[positions[row]]].text
                    for head in self._learner.objective.heads:
                        logits, losses, is_scored = heads[head.name]
                        path = best_path(logits[: frames[row], row], head.alphabet.blank)
                        yield text, head, path, float(losses[row]) if is_scored[row] else None

    def samples(self) -> list[tuple[str, str]]:
        """A few references with their transcripts, from this worker alone."""
        pairs = []
        with self._learner.averaged_weights():
            for text, head, path, _ in self._rows():
                if head.name == TEXT_HEAD:
                    pairs.append((text, head.alphabet.decode(path)))
                if len(pairs) == _SAMPLES:
                    break
        return pairs

    def evaluate(self, stops: StopRequests) -> dict[str, float] | None:
        """`dev_loss`, `dev_wer`, `dev_cer` and each extra head's; None if a signal cut it short."""
        totals: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
        with self._learner.averaged_weights():
            for text, head, path, loss in self._rows():
                stops.expect_progress()
                if any(stops.flags):
                    break
                for name, fraction in self._fractions(text, head, path, loss):
                    totals[name] += fraction
        messages = self._team.exchange([stops.flags, {k: v.tolist() for k, v in totals.items()}])
        if stops.adopt(np.any([flags for flags, _ in messages], axis=0)):
            return None
        totals.clear()
        for _, theirs in messages:
            for name, fraction in theirs.items():
                totals[name] += fraction
        if not totals:
            raise UserError("No clip of --dev_files can be read any more: check the corpus's disk.")
        return {
            name: float(top / bottom) if bottom else np.nan
            for name, (top, bottom) in totals.items()
        }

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
