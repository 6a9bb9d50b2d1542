"""How many utterances each batch of an epoch holds. The count of batches never changes."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class BatchSizes(Protocol):
    @property
    def ordered(self) -> NDArray[np.intp]:
        """The size of each batch, when the utterances are taken from the shortest up."""

    @property
    def most_rows(self) -> int: ...

    @property
    def fixed_rows(self) -> int | None:
        """The size to fill every batch up to, if there is one."""

    def drawn(self, random: np.random.Generator) -> NDArray[np.intp]:
        """As `ordered`, for an epoch that is shuffled."""

    def worst(self, shares: int) -> list[slice]:
        """Of the sorted utterances, the batches that take most memory when split into `shares`."""


class ByRows:
    def __init__(self, utterances: int, batch_size: int) -> None:
        self.ordered = np.diff([*range(0, utterances, batch_size), utterances])
        self.most_rows = self.fixed_rows = batch_size

    def drawn(self, random: np.random.Generator) -> NDArray[np.intp]:
        # Any batch may be the short one, or the longest clips would always be in it.
        return random.permutation(self.ordered)

    def worst(self, shares: int) -> list[slice]:
        return [slice(-self.most_rows, None)]


class BySeconds:
    """As many as fit in `seconds` with their padding, and one at least.

    `widths` holds, from the shortest utterance up, the most that a batch ending there is padded to.
    """

    fixed_rows = None

    def __init__(self, widths: NDArray[np.floating], seconds: float) -> None:
        ends = [len(widths)]
        while ends[-1] > 0:
            ends.append(ends[-1] - max(int(seconds / widths[ends[-1] - 1]), 1))
        self._ends = np.array(ends[-2::-1])
        self._widths = widths[self._ends - 1]
        self.ordered = np.diff(self._ends, prepend=0)
        self.most_rows = int(self.ordered.max())

    def drawn(self, random: np.random.Generator) -> NDArray[np.intp]:
        return self.ordered

    def worst(self, shares: int) -> list[slice]:
        """The longest clips, for attention; and the batch that gives one share the most audio."""
        fullest = int(np.argmax(-(-self.ordered // shares) * self._widths))
        chosen = dict.fromkeys([len(self.ordered) - 1, fullest])
        return [slice(self._ends[n] - self.ordered[n], self._ends[n]) for n in chosen]
