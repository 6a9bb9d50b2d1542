"""Scoring the dev set during training, shared out over all replicas."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from deepspeech_tf.cluster.signals import StopRequests
from deepspeech_tf.cluster.workers import Workers
from deepspeech_tf.decoding.greedy import best_path
from deepspeech_tf.model.ctc_model import TEXT_HEAD
from deepspeech_tf.text.error_rates import count_errors
from deepspeech_tf.training.scoring import Scored, Scorer
from deepspeech_tf.training.update.variables import RunVariables

_SAMPLES = 5


class DevScores(NamedTuple):
    scores: dict[str, float]
    """`dev_loss`, `dev_wer`, `dev_cer` and each extra head's."""
    unread: frozenset[int]
    """The indices of the utterances that could not be read, and so are not in the scores."""


class Validator:
    def __init__(self, scorer: Scorer, variables: RunVariables, workers: Workers) -> None:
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
        heard = set()
        with self._variables.averaged_weights():
            for scored in self._scorer:
                stops.expect_progress()
                if any(stops.flags):
                    break
                heard.add(scored.row)
                for name, fraction in self._fractions(scored):
                    totals[name] += fraction
        ours = {name: fraction.tolist() for name, fraction in totals.items()}
        flags, indices, sums = zip(
            *self._workers.exchange([stops.flags, [*heard], ours]), strict=True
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
