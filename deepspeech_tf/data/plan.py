"""Which utterances make each batch: a pure function that knows nothing of devices."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

# Lengths are jittered by this share before sorting, so that batches differ between epochs
# while their rows stay about equally long.
_LENGTH_JITTER = 0.03
# Speeds are whole hundredths: a simple ratio of rates resamples faster.
SPEED_UNITS = 100
SCORING_SECONDS_PER_ROW = 15.0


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


def sizes_by_seconds(
    durations: NDArray[np.floating], seconds: float, speed_reach: float
) -> BatchSizes:
    """With room for the slowest speed and for the jitter, so that no epoch passes `seconds`."""
    slowest = 1 - _most_speed_units(speed_reach) / SPEED_UNITS
    stretch = (1 + _LENGTH_JITTER) / (1 - _LENGTH_JITTER) / slowest
    return BySeconds(np.sort(durations) * stretch, seconds)


def scoring_plan(
    durations: NDArray[np.floating], batch_size: int, seconds: float | None = None
) -> list[NDArray[np.intp]]:
    """Every utterance once, shortest first. Long ones come fewer at a time, to bound memory:
    a padded batch holds up to `seconds`, or one utterance.
    """
    order, batches = np.argsort(durations, kind="stable"), []
    seconds = seconds or batch_size * SCORING_SECONDS_PER_ROW
    while len(order):
        widths = durations[order[:batch_size]]
        fits = widths * np.arange(1, len(widths) + 1) <= seconds
        batch, order = np.split(order, [max(int(fits.sum()), 1)])
        batches.append(batch)
    return batches


def plan_speeds(count: int, seed: int, epoch: int, reach: float) -> NDArray[np.floating]:
    """How fast each utterance is played in an epoch: from 1 - `reach` to 1 + `reach`."""
    most = _most_speed_units(reach)
    return (
        1 + np.random.default_rng([seed, epoch, 1]).integers(-most, most + 1, count) / SPEED_UNITS
    )


def _most_speed_units(reach: float) -> int:
    return math.ceil(round(reach * SPEED_UNITS, 6))


def plan_epoch(
    durations: NDArray[np.floating],
    seed: int,
    epoch: int,
    sizes: BatchSizes,
    speed_reach: float = 0,
) -> list[NDArray[np.intp]]:
    """The batches of an epoch, counted from 0. The first runs from short clips to long ones.

    Later ones are shuffled, and hold clips that are equally long once their speed has changed.
    """
    if epoch == 0:
        return np.split(np.argsort(durations, kind="stable"), np.cumsum(sizes.ordered)[:-1])
    count, random = len(durations), np.random.default_rng([seed, epoch])
    lengths = durations / plan_speeds(count, seed, epoch, speed_reach)
    order = np.argsort(lengths * random.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, count))
    batches = np.split(order, np.cumsum(sizes.drawn(random))[:-1])
    return [batches[index] for index in random.permutation(len(batches))]
