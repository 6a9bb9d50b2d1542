"""Which epoch and batch each step is. With the batch plan, the step is the whole data state."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from deepspeech_tf.data.plan import BatchSizes, ByRows, plan_epoch, plan_speeds, sizes_by_seconds
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.loading.batches import Rows


@dataclasses.dataclass(frozen=True)
class PlanStart:
    """What the batch plan is made from, and the steps and epochs done before it took over."""

    corpus: str
    batch_size: int
    seed: int
    speed_reach: float
    steps_per_epoch: int
    step: int = 0
    epoch: int = 0
    batch_seconds: float | None = None

    def epochs_done(self, step: int) -> float:
        return self.epoch + (step - self.step) / self.steps_per_epoch


def _batch_sizes(
    utterances: Sequence[Utterance], rows: int, seconds: float | None, speed_reach: float
) -> BatchSizes:
    if not seconds:
        return ByRows(len(utterances), rows)
    return sizes_by_seconds(_durations(utterances), seconds, speed_reach)


def _durations(utterances: Sequence[Utterance]) -> np.ndarray:
    return np.array([row.duration for row in utterances], float)


class BatchSchedule:
    """Steps count from 1."""

    def __init__(self, utterances: Sequence[Utterance], plan: PlanStart) -> None:
        self._utterances, self._plan = utterances, plan
        self.durations = _durations(utterances)
        self.sizes = _batch_sizes(utterances, plan.batch_size, plan.batch_seconds, plan.speed_reach)
        # The pipeline runs a little ahead of the loop, so two epochs can be in use at once.
        self._epoch_plan = functools.lru_cache(maxsize=3)(self._plan_epoch)

    def __reduce__(self) -> tuple[type, tuple[Sequence[Utterance], PlanStart]]:
        """A loader process plans for itself."""
        return BatchSchedule, (self._utterances, self._plan)

    def _plan_epoch(self, epoch: int) -> list[Rows]:
        plan = self._plan
        speeds = plan_speeds(len(self.durations), plan.seed, epoch, plan.speed_reach)
        batches = plan_epoch(self.durations, plan.seed, epoch, self.sizes, plan.speed_reach)
        return [Rows(batch, speeds[batch]) for batch in batches]

    def rows_at(self, step: int) -> Rows:
        epochs, index = divmod(step - 1 - self._plan.step, self._plan.steps_per_epoch)
        return self._epoch_plan(self._plan.epoch + epochs)[index]

    def worst_batches(self, shares: int) -> list[Rows]:
        """Those that need most memory, when each is dealt out to so many parts and replicas."""
        order = np.argsort(self.durations)
        batches = [order[rows][::-1] for rows in self.sizes.worst(shares)]
        return [Rows(batch, np.full(len(batch), 1 - self._plan.speed_reach)) for batch in batches]

    def ends_epoch(self, step: int) -> bool:
        return (step - self._plan.step) % self._plan.steps_per_epoch == 0
