"""Which epoch and batch each step is. With the batch plan, the step is the whole data state."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Sequence

import numpy as np

from deepspeech_tf.config.training import DEFAULT_EPOCHS, DEFAULT_MIN_STEPS, RunConfig
from deepspeech_tf.data.batch_sizes import BatchSizes, ByRows
from deepspeech_tf.data.plan import plan_epoch, plan_speeds, sizes_by_seconds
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


def fingerprint(utterances: Sequence[Utterance]) -> str:
    """Names a corpus by its rows, and not by where it is mounted."""
    digest = hashlib.sha256()
    for row in utterances:
        key = (os.path.basename(row.audio), row.offset, round(row.duration or 0, 2), row.text)
        digest.update(ascii(key).encode())
    return f"{len(utterances)} utterances, {digest.hexdigest()[:16]}"


def first_plan(utterances: Sequence[Utterance], config: RunConfig, speed_reach: float) -> PlanStart:
    settings = config.batch_size, config.random_seed, speed_reach
    plan = PlanStart(fingerprint(utterances), *settings, 0, batch_seconds=config.batch_seconds)
    return dataclasses.replace(plan, steps_per_epoch=len(Timeline(utterances, plan).sizes.ordered))


def total_steps(plan: PlanStart, config: RunConfig) -> int:
    if config.max_steps:
        return config.max_steps
    steps = plan.step + ((config.epochs or DEFAULT_EPOCHS) - plan.epoch) * plan.steps_per_epoch
    return steps if config.epochs else max(steps, DEFAULT_MIN_STEPS)


class Timeline:
    """Steps count from 1."""

    def __init__(self, utterances: Sequence[Utterance], plan: PlanStart) -> None:
        self._plan = plan
        self.durations = np.array([row.duration for row in utterances], float)
        self.sizes: BatchSizes = (
            sizes_by_seconds(self.durations, plan.batch_seconds, plan.speed_reach)
            if plan.batch_seconds
            else ByRows(len(utterances), plan.batch_size)
        )
        # The pipeline runs a little ahead of the loop, so two epochs can be in use at once.
        self._epoch_plan = functools.lru_cache(maxsize=3)(self._plan_epoch)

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
