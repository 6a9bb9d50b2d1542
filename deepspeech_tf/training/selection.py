"""Choosing the best checkpoint, from scores that were all measured in the same way."""

import logging
from collections.abc import Sequence

from deepspeech_tf.artifacts import checkpoints
from deepspeech_tf.cluster.signals import StopRequests
from deepspeech_tf.cluster.workers import Workers
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.loading.timeline import fingerprint
from deepspeech_tf.training.state import RunState, Scores
from deepspeech_tf.training.update.variables import RunVariables
from deepspeech_tf.training.validation import Validator

log = logging.getLogger(__name__)


def yardstick(metric: str, dev: Sequence[Utterance]) -> str:
    """Names a way of scoring. Only scores by the same yardstick are compared."""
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
        heard = [row for index, row in enumerate(self._dev) if index not in unread]
        current = yardstick(self._metric, heard)
        if state.yardstick != current:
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
