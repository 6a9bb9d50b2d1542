"""What beam search asks of a language model, and the scorer of hot words."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from deepspeech_tf.decoding.words import UNSPACED_SCRIPT
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.text.tokenizer import Tokenizer

Ceilings = tuple[Mapping[str, float], float]
"""The most that the next character can multiply a text's weight by: of some, and of any other."""

MAX_LOG_GAIN = 250.0
"""Beam search multiplies probabilities. This keeps every product within a float's range."""


class Scorer(Protocol):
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


class ScorerSum(Scorer):
    """The sum of any number of scorers. The first gives the ceilings."""

    def __init__(self, scorers: Sequence[Scorer]) -> None:
        self._scorers = scorers
        self.headroom = sum(scorer.headroom for scorer in scorers)
        self.context_words = max((scorer.context_words for scorer in scorers), default=0)

    def start(self) -> list[Any]:
        return [scorer.start() for scorer in self._scorers]

    def step(self, state: list[Any], character: str) -> tuple[list[Any], float]:
        after, total = [], 0.0
        for scorer, own in zip(self._scorers, state, strict=True):
            own, score = scorer.step(own, character)
            after.append(own)
            total += score
        return after, total

    def finish(self, state: list[Any]) -> float:
        return sum(scorer.finish(own) for scorer, own in zip(self._scorers, state, strict=True))

    def ceilings(self, state: list[Any]) -> Ceilings:
        return self._scorers[0].ceilings(state[0]) if state else super().ceilings(state)


class LabelByLabel(Scorer):
    """Takes a scorer through all the characters of a label in one step."""

    def __init__(self, scorer: Scorer, longest_label: int) -> None:
        self._scorer, self.headroom = scorer, scorer.headroom * longest_label
        self.context_words = scorer.context_words

    def start(self) -> Any:
        return self._scorer.start()

    def step(self, state: Any, characters: str) -> tuple[Any, float]:
        total = 0.0
        for character in characters:
            state, score = self._scorer.step(state, character)
            total += score
        return state, total

    def finish(self, state: Any) -> float:
        return self._scorer.finish(state)


def spell_hot_words(
    weights: Mapping[str, float], source: str, tokenizer: Tokenizer, text: TextConfig
) -> dict[str, float]:
    """`weights` with each word as the model would write it."""
    return {spell_word(word, source, tokenizer, text): weight for word, weight in weights.items()}


def spell_word(given: str, source: str, tokenizer: Tokenizer, text: TextConfig) -> str:
    """A word of a flag or other `source`, as the model would write it."""
    if not (word := normalize(given, text)):
        raise UserError(f"{source} has {given!r}, which is only marks or a tag: give words.")
    if unknown := tokenizer.unknown(word):
        raise UserError(
            f"{source} has {given!r}, and the model cannot write "
            f"{', '.join(map(repr, unknown))}: spell it as the training text would."
        )
    return word


class HotWordScorer(Scorer):
    """Adds a word's weight wherever the text holds it whole.

    The weight is added letter by letter, so that the word stays in the beam while it is being
    spelt, and is taken back if the spelling goes another way. A state is the longest end of the
    text that could still become a hot word.
    """

    def __init__(self, weights: Mapping[str, float]) -> None:
        self._patterns = {_with_boundaries(word): weight for word, weight in weights.items()}
        self._prefix_scores = {"": 0.0, " ": 0.0}
        self.headroom = 0.0
        self.context_words = max(len(pattern.split()) for pattern in self._patterns)
        for pattern, weight in self._patterns.items():
            per_letter = max(weight, 0) / len(pattern.lstrip())
            self.headroom = max(self.headroom, per_letter)
            for start in (pattern[:length] for length in range(1, len(pattern))):
                partial = per_letter * len(start.lstrip())
                self._prefix_scores[start] = max(self._prefix_scores.get(start, 0.0), partial)
        self._steps: dict[str, tuple[str, float]] = {}

    def start(self) -> str:
        return " "

    def step(self, state: str, character: str) -> tuple[str, float]:
        text = state + character
        if text not in self._steps:
            endings = [text[index:] for index in range(len(text) + 1)]
            after = next(ending for ending in endings if ending in self._prefix_scores)
            earned = sum(self._patterns.get(ending, 0.0) for ending in endings)
            score = earned + self._prefix_scores[after] - self._prefix_scores[state]
            self._steps[text] = after, score
        return self._steps[text]

    def finish(self, state: str) -> float:
        state, score = (state, 0.0) if state.endswith(" ") else self.step(state, " ")
        return score - self._prefix_scores[state]


def _with_boundaries(word: str) -> str:
    before, after = ("" if UNSPACED_SCRIPT.match(edge) else " " for edge in (word[0], word[-1]))
    return before + word + after
