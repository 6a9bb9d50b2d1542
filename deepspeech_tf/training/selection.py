"""Choosing the best checkpoint, from scores that were all measured in the same way."""

import logging
from collections.abc import Sequence

from deepspeech_tf.artifacts import checkpoints
from deepspeech_tf.config.training import TrainConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.training.update.variables import RunVariables
from deepspeech_tf.training.state import RunState
from deepspeech_tf.cluster.signals import StopRequests
from deepspeech_tf.cluster.workers import Workers
from deepspeech_tf.loading.timeline import fingerprint
from deepspeech_tf.training.validation import Validator

log = logging.getLogger(__name__)


def yardstick(metric: str, dev: Sequence[Utterance]) -> str:
    """Names a way of scoring. Only scores by the same yardstick are compared."""
    return f"{metric} on {fingerprint(dev)}" if dev else ""


class Selection:
    """Every worker sees the same scores, so all choose the same."""

    def __init__(
        self,
        config: TrainConfig,
        dev: Sequence[Utterance],
        validator: Validator,
        workers: Workers,
        learner: RunVariables,
        stops: StopRequests,
    ) -> None:
        self._config, self._dev, self._validator = config, dev, validator
        self._workers, self._learner, self._stops = workers, learner, stops
        self._given_up = self._last_unread = frozenset[int]()

    def evaluate(self, state: RunState) -> dict[str, float] | None:
        """The dev scores at this step, with `state`'s best made comparable to them.

        None if a signal or unreadable clips kept the evaluation from being whole.
        """
        result = self._validator.evaluate(self._stops)
        if result is None:
            return None
        config, unread = self._config, result.unread
        allowed = min(max(config.max_rejected_share * len(self._dev), 1), len(self._dev) - 1)
        if unread == self._last_unread and len(unread) <= allowed:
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
        current = yardstick(config.best_metric, heard)
        if state.yardstick != current:
            scores = self._score_kept_checkpoints(state.step)
            if scores is None:
                return None
            state.restart_best(current, scores)
        return result.scores

    def _score_kept_checkpoints(self, before: int) -> dict[int, float] | None:
        folder, learner = self._config.checkpoint_dir, self._learner
        steps = self._workers.exchange(sorted(checkpoints.kept_paths(folder)))[0]
        log.info("Choosing the best again, from the checkpoints that exist.")
        scores, own = {}, learner.arrays()
        try:
            for step in steps:
                if step < before and (checkpoint := checkpoints.read_step(folder, step)):
                    learner.load({"model": checkpoint.inference_weights})
                    result = self._validator.evaluate(self._stops)
                    if result is None or result.unread != self._given_up:
                        return None
                    scores[step] = result.scores[f"dev_{self._config.best_metric}"]
        finally:
            learner.load(own)
        return scores
