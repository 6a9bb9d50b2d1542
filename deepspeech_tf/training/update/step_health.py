"""Noticing what goes wrong in a step, and deciding when a run cannot go on."""

import logging
from collections.abc import Sequence

import numpy as np

from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.training.state import RunState
from deepspeech_tf.training.update.step import StepReport

log = logging.getLogger(__name__)

MAX_SKIPPED_IN_A_ROW = 25
_UTTERANCES_NAMED = 32


class StepHealth:
    """Every worker sees the same reports, so all reach the same verdict at the same step."""

    def __init__(self, utterances: Sequence[Utterance], max_unreadable_share: float) -> None:
        self._utterances = utterances
        # One clip never ends a run, however small the corpus.
        self._allowed = max(max_unreadable_share * len(utterances), 1)
        self._unreadable: set[int] = set()

    def inspect(self, report: StepReport, batch: np.ndarray, state: RunState) -> UserError | None:
        """The error to stop with after saving, if there is one."""
        is_unreadable = report.unreadable[: len(batch)] > 0
        self._unreadable.difference_update(batch.tolist())
        self._unreadable.update(batch[is_unreadable].tolist())
        if len(self._unreadable) > self._allowed or len(self._unreadable) == len(self._utterances):
            return UserError(
                f"{len(self._unreadable)} of {len(self._utterances)} clips have become unreadable, "
                f"such as {self._utterances[min(self._unreadable)].audio}: more than "
                "--max_rejected_share allows. Check the corpus's disk, then run the same command."
            )

        state.skipped_in_a_row = 0 if report.is_finite else state.skipped_in_a_row + 1
        if report.is_finite:
            return None
        if report.loss_scale > 1 and np.isfinite(report.losses["loss"]):
            log.info("Step %d overflowed float16: skipped, and the loss scale halved.", state.step)
        else:
            names = ", ".join(self._utterances[index].audio for index in batch[:_UTTERANCES_NAMED])
            log.warning(
                "Step %d is skipped: its loss or gradient is not finite. %s", state.step, names
            )
        if state.skipped_in_a_row < MAX_SKIPPED_IN_A_ROW:
            return None
        return UserError(
            f"{state.skipped_in_a_row} steps in a row had a loss or gradient that is not finite. "
            "Lower --learning_rate or --max_grad_norm, raise --warmup_steps, or use "
            "--precision=float32, and start in a new --checkpoint_dir."
        )
