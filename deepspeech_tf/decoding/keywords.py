"""Keyword spotting: where in some frames a word fits, and how much worse than the best path.

The search goes label by label, each over all frames at once, so its time is a few passes of NumPy
for each letter.
"""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from deepspeech_tf.decoding.words import UNSPACED_SCRIPT
from deepspeech_tf.text.tokenizer import Tokenizer

# In natural logarithms. Where words part can hardly be heard, so a space costs little either way.
_EXTRA_SPACE, _MISSING_SPACE = 4.0, 8.0
_MOST_COST, _IMPOSSIBLE = 30.0, 1e9


class Spot(NamedTuple):
    """Frames `start` to `end`, and the log-probability that the word costs there, per letter."""

    start: int
    end: int
    cost: float


class _Paths(NamedTuple):
    """For each frame, the cost of the best path that is in some state there, and its start."""

    costs: np.ndarray
    starts: np.ndarray

    def next_frame(self) -> "_Paths":
        return _Paths(np.append(_IMPOSSIBLE, self.costs[:-1]), np.append(0, self.starts[:-1]))

    def or_else(self, other: "_Paths") -> "_Paths":
        is_better = self.costs <= other.costs
        return _Paths(*(np.where(is_better, a, b) for a, b in zip(self, other, strict=True)))

    def held(self, costs: np.ndarray) -> "_Paths":
        """These paths enter a state that has `costs`, and may stay. That is a running minimum."""
        totals = np.cumsum(costs, dtype=np.float64)
        entered = self.costs - (totals - costs)
        best = np.minimum.accumulate(entered)
        entries = np.maximum.accumulate(np.where(entered == best, np.arange(len(costs)), 0))
        return _Paths(best + totals, self.starts[entries])


class Keyword:
    """`text` is normalised, and the tokenizer can spell it. Every spelling of it counts."""

    def __init__(self, text: str, tokenizer: Tokenizer) -> None:
        self.text, self._blank, self._space = text, tokenizer.blank, tokenizer.space
        self._spellings = [
            (start, start + len(symbol), label)
            for start in range(len(text))
            for label, symbol in enumerate(tokenizer.symbols)
            if text.startswith(symbol, start)
        ]
        self.labels = {label for *_, label in self._spellings} | {self._blank}
        self.labels |= set() if self._space is None else {self._space}
        # A script without spaces has no edges of words to look for.
        self._has_edges = [not UNSPACED_SCRIPT.match(letter) for letter in (text[0], text[-1])]

    def spots(self, costs: Mapping[int, np.ndarray], most_cost: float) -> Iterator[Spot]:
        """Best first, and without overlap. Each of `labels` has a cost for each frame."""
        costs = {label: np.minimum(costs[label], _MOST_COST) for label in self.labels}
        before, after = (self._edge_costs(costs, side) for side in (0, 1))
        ending = self._spelt(_Paths(before, np.arange(len(before))), costs)
        totals, letters = ending.costs + after, len(self.text.replace(" ", ""))
        ends = np.flatnonzero(totals <= most_cost * letters)
        is_taken = np.zeros(len(totals), bool)
        for end in ends[np.lexsort((-ends, totals[ends].round(4)))].tolist():
            if not is_taken[(start := int(ending.starts[end])) : end + 1].any():
                is_taken[start : end + 1] = True
                yield Spot(start, end + 1, max(float(totals[end]), 0) / letters)

    def _spelt(self, opening: _Paths, costs: Mapping[int, np.ndarray]) -> _Paths:
        """The paths that are in the text's last label."""
        between = costs[self._blank]
        if self._space is not None:
            between = np.minimum(between, costs[self._space] + _EXTRA_SPACE)
            costs = {**costs, self._space: np.minimum(costs[self._space], between + _EXTRA_SPACE)}
        # By how much of the text they have spelt, and their last label.
        reached: dict[int, list[tuple[int, _Paths]]] = collections.defaultdict(list)
        for start, spellings in itertools.groupby(self._spellings, lambda spelling: spelling[0]):
            if (earlier := reached.pop(start, [])) or not start:
                parted = (
                    _best(p for _, p in earlier).next_frame().held(between) if start else opening
                )
                for _, end, label in spellings:
                    # Only a blank can part a label from itself.
                    direct = (paths for last, paths in earlier if last != label)
                    entering = _best([parted, *direct]).next_frame() if start else opening
                    reached[end].append((label, entering.held(costs[label])))
        return _best(paths for _, paths in reached[len(self.text)])

    def _edge_costs(self, costs: Mapping[int, np.ndarray], side: int) -> np.ndarray:
        """The cost for a word to start at each frame, on side 0, or to end there, on side 1."""
        blank = costs[self._blank]
        if self._space is None or not self._has_edges[side]:
            return np.zeros(len(blank))
        order = slice(None, None, -1 if side else 1)
        space = _Paths(np.append(0, costs[self._space][order]), np.zeros(len(blank) + 1, int))
        paths = space.or_else(space.next_frame().held(np.append(0, blank[order])))
        return np.minimum(paths.costs[:-1], _MISSING_SPACE)[order]


def _best(options: Iterable[_Paths]) -> _Paths:
    return functools.reduce(_Paths.or_else, options)
