"""Steering beam search towards chosen words and phrases, or away from them."""

from collections.abc import Mapping

from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.decoding.guides import Guide
from deepspeech_tf.decoding.words import UNSPACED_SCRIPT
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.tokenizer import Tokenizer


def spell_hot_words(
    weights: Mapping[str, float], tokenizer: Tokenizer, text: TextConfig
) -> dict[str, float]:
    """`weights` with each word as the model would write it."""
    spelt = {}
    for given, weight in weights.items():
        word = normalize(given, text)
        if unknown := tokenizer.unknown(word) if word else list(given):
            raise UserError(
                f"--hot_words has {given!r}, and the model cannot write "
                f"{', '.join(map(repr, unknown))}: spell it as the training text would."
            )
        spelt[word] = weight
    return spelt


class HotWordGuide(Guide):
    """Adds a word's weight wherever the text holds it whole.

    The weight is lent letter by letter, so that the word stays in the beam while it is being
    spelt, and is taken back if the spelling goes another way. A state is the longest end of the
    text that could still become a hot word.
    """

    def __init__(self, weights: Mapping[str, float]) -> None:
        self._patterns = {_with_boundaries(word): weight for word, weight in weights.items()}
        self._loans = {"": 0.0, " ": 0.0}
        self.headroom = 0.0
        self.context_words = max(len(pattern.split()) for pattern in self._patterns)
        for pattern, weight in self._patterns.items():
            per_letter = max(weight, 0) / len(pattern.lstrip())
            self.headroom = max(self.headroom, per_letter)
            for start in (pattern[:length] for length in range(1, len(pattern))):
                loan = per_letter * len(start.lstrip())
                self._loans[start] = max(self._loans.get(start, 0.0), loan)
        self._steps: dict[str, tuple[str, float]] = {}

    def start(self) -> str:
        return " "

    def step(self, state: str, character: str) -> tuple[str, float]:
        text = state + character
        if text not in self._steps:
            endings = [text[index:] for index in range(len(text) + 1)]
            after = next(ending for ending in endings if ending in self._loans)
            earned = sum(self._patterns.get(ending, 0.0) for ending in endings)
            self._steps[text] = after, earned + self._loans[after] - self._loans[state]
        return self._steps[text]

    def finish(self, state: str) -> float:
        state, score = (state, 0.0) if state.endswith(" ") else self.step(state, " ")
        return score - self._loans[state]


def _with_boundaries(word: str) -> str:
    before, after = ("" if UNSPACED_SCRIPT.match(edge) else " " for edge in (word[0], word[-1]))
    return before + word + after
