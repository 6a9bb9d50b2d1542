"""What beam search asks of a language model or a list of hot words, and ways to combine them."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

Ceilings = tuple[Mapping[str, float], float]
"""The most that the next character can multiply a text's weight by: of some, and of any other."""

MAX_LOG_GAIN = 250.0
"""Beam search multiplies probabilities. This keeps every product within a float's range."""


class Guide(Protocol):
    """Scores a text as it is spelt, in natural logarithms. Its states are never changed.

    Texts come with no leading or doubled space, and a trailing one must not change the total.
    """

    headroom: float
    """How much one character may gain, as far as pruning should allow for it."""
    context_words: int
    """No score depends on more words than so many last ones, the unfinished one included."""

    def start(self) -> Any: ...

    def step(self, state: Any, character: str, /) -> tuple[Any, float]: ...

    def finish(self, state: Any) -> float: ...

    def ceilings(self, state: Any) -> Ceilings:
        """Without `headroom`. They spare the search most steps that would come to nothing."""
        return {}, 1.0


class AllGuides(Guide):
    """The sum of any number of guides. The first gives the ceilings."""

    def __init__(self, guides: Sequence[Guide]) -> None:
        self._guides = guides
        self.headroom = sum(guide.headroom for guide in guides)
        self.context_words = max((guide.context_words for guide in guides), default=0)

    def start(self) -> list[Any]:
        return [guide.start() for guide in self._guides]

    def step(self, state: list[Any], character: str) -> tuple[list[Any], float]:
        after, total = [], 0.0
        for guide, own in zip(self._guides, state, strict=True):
            own, score = guide.step(own, character)
            after.append(own)
            total += score
        return after, total

    def finish(self, state: list[Any]) -> float:
        return sum(guide.finish(own) for guide, own in zip(self._guides, state, strict=True))

    def ceilings(self, state: list[Any]) -> Ceilings:
        return self._guides[0].ceilings(state[0]) if state else super().ceilings(state)


class LabelByLabel(Guide):
    """Takes a guide through all the characters of a label in one step."""

    def __init__(self, guide: Guide, longest_label: int) -> None:
        self._guide, self.headroom = guide, guide.headroom * longest_label
        self.context_words = guide.context_words

    def start(self) -> Any:
        return self._guide.start()

    def step(self, state: Any, characters: str) -> tuple[Any, float]:
        total = 0.0
        for character in characters:
            state, score = self._guide.step(state, character)
            total += score
        return state, total

    def finish(self, state: Any) -> float:
        return self._guide.finish(state)
