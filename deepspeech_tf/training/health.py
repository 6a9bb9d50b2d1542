"""Noticing that a run is going wrong: bad steps, lost clips, or no learning."""

import logging
from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.training.state import RunState
from deepspeech_tf.training.update.step import StepReport

log = logging.getLogger(__name__)

_STEPS_AVERAGED = 100
_USUAL_ESCAPE_STEP = 1000
_ROWS_COUNTED = 20_000
# As a share of the labels' entropy, the loss per label is near 1 on the plateau. Runs that learn
# fall below this within a few hundred steps.
_STUCK_SHARE = 0.8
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


class PlateauWatch:
    """Warns once, when most runs have left the plateau or at the last step, if that is sooner."""

    def __init__(
        self, rows: Sequence[Utterance], total_steps: int, warmup_steps: int, is_pretrained: bool
    ) -> None:
        self._rows, self._is_pretrained = rows, is_pretrained
        text = "".join(row.text for row in rows[:: len(rows) // _ROWS_COUNTED + 1])
        shares = np.array([*Counter(text).values()]) / len(text)
        self._entropy = float(-shares @ np.log(shares))
        self._due = min(max(_USUAL_ESCAPE_STEP, 2 * warmup_steps), total_steps)
        self._recent: deque[tuple[float, int]] = deque(maxlen=_STEPS_AVERAGED)
        self._has_warned = False

    def observe(self, step: int, mean_loss: float, batch: np.ndarray) -> None:
        if np.isfinite(mean_loss):
            labels = sum(len(self._rows[index].text) for index in batch)
            self._recent.append((mean_loss * len(batch), labels))
        if self._has_warned or step < self._due or len(self._recent) < _STEPS_AVERAGED:
            return
        loss, labels = np.sum(self._recent, axis=0)
        if loss / labels > _STUCK_SHARE * self._entropy > 0:
            self._has_warned = True
            log.warning(
                "At step %d this run is still on the CTC plateau: its loss is %.2f a label, and "
                "guessing from the labels' frequencies gives %.2f. Check that the transcripts "
                "belong to their clips. Then, in a new --checkpoint_dir, try %smore steps, a "
                "smaller --batch_size, another --learning_rate or less masking.",
                step,
                loss / labels,
                self._entropy,
                "" if self._is_pretrained else "--flagfile=pretrained_cpu, --conv_strides=2,2, ",
            )
