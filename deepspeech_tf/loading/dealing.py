"""Which rows of which step each loaded batch holds."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from deepspeech_tf.loading.batches import Batch, BatchLoader, Rows


@dataclasses.dataclass(frozen=True)
class Dealer:
    """One worker's batches by their number: for each step, each part, and each of its replicas.

    It keeps no state, so any thread or process can load any number.
    """

    loader: BatchLoader
    rows_at: Callable[[int], Rows]
    steps: range
    trials: Sequence[Rows]
    parts: int
    replicas: int
    own_replicas: range
    fixed_rows: int | None

    def __call__(self, number: int) -> Batch:
        turn, own = divmod(int(number), len(self.own_replicas))
        index, part = divmod(turn, self.parts)
        step = self.steps.start + max(index - len(self.trials), 0)
        if index < len(self.trials):
            batch = self.trials[index]
        else:
            batch = self.rows_at(step) if step in self.steps else Rows(np.zeros(0, int))
        rows = self.fixed_rows or max(-(-len(batch.indices) // (self.parts * self.replicas)), 1)
        places = self.own_replicas[own] + self.replicas * np.arange(rows)
        return self.loader.load(step, batch, part + self.parts * places)
