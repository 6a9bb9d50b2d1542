"""Noticing that a run has learnt how common each label is, and nothing from the audio."""

import logging
from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from deepspeech_tf.data.utterance import Utterance

log = logging.getLogger(__name__)

_STEPS_AVERAGED = 100
_USUAL_ESCAPE_STEP = 1000
_ROWS_COUNTED = 20_000
# As a share of the labels' entropy, the loss per label is near 1 on the plateau. Runs that learn
# fall below this within a few hundred steps.
_STUCK_SHARE = 0.8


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
