"""Scoring the dev set over all replicas during training, and choosing the best checkpoint."""

import collections
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deepspeech_tf.artifacts import checkpoints
from deepspeech_tf.cluster.signals import StopRequests
from deepspeech_tf.cluster.workers import Workers
from deepspeech_tf.data.plan import scoring_plan
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.words import best_path
from deepspeech_tf.loading.batches import Batch, BatchLoader, Rows
from deepspeech_tf.loading.pipeline import distributed_batches, reading
from deepspeech_tf.model.ctc_model import TEXT_HEAD
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.replicas import on_replicas
from deepspeech_tf.text.error_rates import count_errors
from deepspeech_tf.training.state import RunState, Scores, fingerprint
from deepspeech_tf.training.update.objective import Head, Objective
from deepspeech_tf.training.update.variables import RunVariables

log = logging.getLogger(__name__)

_SAMPLES = 5


class Scored(NamedTuple):
    """`log_probs` is [frames, classes]. There is no `loss` for a text that cannot be aligned."""

    row: int
    head: Head
    log_probs: np.ndarray
    loss: float | None


class DevPass:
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


class DevScores(NamedTuple):
    scores: dict[str, float]
    """`dev_loss`, `dev_wer`, `dev_cer` and each extra head's."""
    unread: frozenset[int]
    """The indices of the utterances that could not be read, and so are not in the scores."""


class Validator:
    def __init__(self, scorer: DevPass, variables: RunVariables, workers: Workers) -> None:
        self._scorer, self._variables, self._workers = scorer, variables, workers
        self.utterances = scorer.loader.utterances

    def samples(self) -> list[tuple[str, str]]:
        """A few references with their transcripts, from this worker alone."""
        with self._variables.averaged_weights():
            texts = (scored for scored in self._scorer if scored.head.name == TEXT_HEAD)
            return [
                (self.utterances[row].text, head.alphabet.decode(best_path(p, head.alphabet.blank)))
                for row, head, p, _ in itertools.islice(texts, _SAMPLES)
            ]

    def evaluate(self, stops: StopRequests) -> DevScores | None:
        """None if a signal cut it short."""
        totals: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
        read = set()
        with self._variables.averaged_weights():
            for scored in self._scorer:
                stops.expect_progress()
                if any(stops.flags):
                    break
                read.add(scored.row)
                for name, fraction in self._fractions(scored):
                    totals[name] += fraction
        ours = {name: fraction.tolist() for name, fraction in totals.items()}
        flags, indices, sums = zip(
            *self._workers.exchange([stops.flags, [*read], ours]), strict=True
        )
        if stops.adopt(np.any(flags, axis=0)):
            return None
        totals.clear()
        for theirs in sums:
            for name, fraction in theirs.items():
                totals[name] += fraction
        scores = {
            k: float(top / bottom) if bottom else np.nan for k, (top, bottom) in totals.items()
        }
        return DevScores(scores, frozenset(range(len(self.utterances))).difference(*indices))

    def _fractions(self, scored: Scored) -> Iterator[tuple[str, tuple[float, int]]]:
        text, head, loss = self.utterances[scored.row].text, scored.head, scored.loss
        path = best_path(scored.log_probs, head.alphabet.blank)
        prefix = "dev" if head.name == TEXT_HEAD else f"dev_{head.name}"
        yield f"{prefix}_loss", (loss or 0.0, loss is not None)
        pairs: dict[str, tuple[Any, Any]] = {}
        if head.labels == "characters":
            words = head.alphabet.decode(path).split()
            pairs = {"wer": (text.split(), words), "cer": (text, " ".join(words))}
        elif (phonemes := self._scorer.loader.label_ids(text, head.labels)) is not None:
            pairs = {"per": (phonemes, path)}
        for name, (reference, hypothesis) in pairs.items():
            counts = count_errors(reference, hypothesis)
            yield f"{prefix}_{name}", (counts.errors, counts.reference_length)


def criterion(metric: str, dev: Sequence[Utterance]) -> str:
    """Names a way of scoring. Only scores by the same criterion are compared."""
    return f"{metric} on {fingerprint(dev)}" if dev else ""


class Selection:
    """Every worker sees the same scores, so all choose the same."""

    def __init__(
        self,
        validator: Validator,
        variables: RunVariables,
        workers: Workers,
        stops: StopRequests,
        *,
        folder: str,
        metric: str,
        max_unread_share: float,
    ) -> None:
        self._validator, self._variables, self._workers = validator, variables, workers
        self._stops, self._folder, self._metric = stops, folder, metric
        dev = self._dev = validator.utterances
        self._allowed = min(max(max_unread_share * len(dev), 1), len(dev) - 1)
        self._given_up = self._last_unread = frozenset[int]()

    def evaluate(self, state: RunState) -> dict[str, float] | None:
        """The dev scores at this step, with `state`'s best made comparable to them.

        None if a signal or unreadable clips kept the evaluation from being whole.
        """
        result = self._validator.evaluate(self._stops)
        if result is None:
            return None
        unread = result.unread
        if unread == self._last_unread and len(unread) <= self._allowed:
            self._given_up = unread  # A few clips that stay away must not end all evaluation.
        self._last_unread = unread
        if unread != self._given_up:
            log.warning(
                "Step %d gets no dev score: %d of the %d clips of --dev_files could be read, and "
                "%d were before. Check the corpus's disk.",
                state.step,
                len(self._dev) - len(unread),
                len(self._dev),
                len(self._dev) - len(self._given_up),
            )
            return None
        read = [row for index, row in enumerate(self._dev) if index not in unread]
        current = criterion(self._metric, read)
        if state.criterion != current:
            scores = self._score_kept_checkpoints(state.step)
            if scores is None:
                return None
            state.restart_best(current, self._metric, scores)
        return result.scores

    def _score_kept_checkpoints(self, before: int) -> dict[int, Scores] | None:
        folder, variables = self._folder, self._variables
        steps = self._workers.exchange(sorted(checkpoints.kept_paths(folder)))[0]
        log.info("Choosing the best again, from the checkpoints that exist.")
        scores: dict[int, Scores] = {}
        own = variables.arrays()
        try:
            for step in steps:
                if step < before and (checkpoint := checkpoints.read_step(folder, step)):
                    variables.load({"model": checkpoint.inference_weights})
                    result = self._validator.evaluate(self._stops)
                    if result is None or result.unread != self._given_up:
                        return None
                    scores[step] = result.scores
        finally:
            variables.load(own)
        return scores
