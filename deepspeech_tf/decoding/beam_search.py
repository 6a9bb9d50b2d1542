"""CTC prefix beam search: the likeliest texts, each summed over its alignments.

flashlight-text's own decoders spell only the words of a lexicon, or take no word model. This
one spells anything, and leaves the judging of words to a `Guide`.
"""

import math
import operator
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from deepspeech_tf.decoding.transcript import Alternative
from deepspeech_tf.text.alphabet import Alphabet

# The search multiplies probabilities, which is far cheaper in Python than adding their
# logarithms. These bounds keep every product within a float's range.
_LOG_PROB_FLOOR = -100.0
_MAX_LOG_GAIN = 250.0

_FRAMES_PER_BLOCK = 16
_OPEN_CHARACTERS = 32
"""Hypotheses that agree on so many last characters have the same future, near enough."""


class Guide(Protocol):
    """Scores a text as it is spelt, in natural logarithms. Its states are never changed.

    Texts come with no leading or doubled space, and a trailing one must not change the total.
    """

    headroom: float
    """How much one character may gain, as far as pruning should allow for it."""

    def start(self) -> Any: ...

    def step(self, state: Any, character: str) -> tuple[Any, float]: ...

    def finish(self, state: Any) -> float: ...


class AllGuides:
    """The sum of any number of guides."""

    def __init__(self, guides: Sequence[Guide]) -> None:
        self._guides = guides
        self.headroom = sum(guide.headroom for guide in guides)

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


# A hypothesis is a bare tuple, for speed:
#   weight     the summed probability of its alignments, times all that the guide gave it
#   blank_end  the part of that weight whose alignments end in a blank
#   text, label (the id of its last character), state (the guide's)
#   gain       the factor that the guide gave its last character
_Hypothesis = tuple[float, float, str, int, Any, float]
_WEIGHT = operator.itemgetter(0)


class BeamSearch:
    def __init__(self, alphabet: Alphabet, width: int, guide: Guide) -> None:
        self._alphabet, self._width, self._guide = alphabet, width, guide
        # An alphabet without a space gets one, in a column of zeros after the blank's.
        self._space = alphabet.ids.get(" ", alphabet.num_classes)
        # A wider beam also reaches further below its best, so that it tends to the exact answer.
        self._reach = math.exp(-5 - 3 * math.log(width))
        self._headroom = math.exp(min(guide.headroom, _MAX_LOG_GAIN))

    def best(self, log_probs: np.ndarray, count: int) -> list[Alternative]:
        """Up to `count` different texts for `log_probs` [frames, classes], best first."""
        # The empty text behaves as if it ended in a space: another space leaves it as it is.
        beam: list[_Hypothesis] = [(1.0, 1.0, "", self._space, self._guide.start(), 0.0)]
        settled, log_scale = [], 0.0
        for first in range(0, len(log_probs), _FRAMES_PER_BLOCK):
            for probs, ranking in self._frames(log_probs[first : first + _FRAMES_PER_BLOCK]):
                log_scale += math.log(beam[0][0])
                beam = self._advance(beam, probs, ranking)
            shared, beam = _settle(beam, count)
            settled.append(shared)

        scores: dict[str, float] = defaultdict(lambda: -math.inf)
        for weight, _, text, _, state, _ in beam:
            text = text.removesuffix(" ")
            scores[text] = np.logaddexp(scores[text], math.log(weight) + self._guide.finish(state))
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)[:count]
        start = "".join(settled)
        return [Alternative(start + text, float(scores[text]) + log_scale) for text in ranked]

    def _frames(self, log_probs: np.ndarray) -> Iterator[tuple[Any, list[int]]]:
        """Each frame's probabilities, and the labels that are worth trying, likeliest first."""
        probs = np.zeros((len(log_probs), self._alphabet.num_classes + 1))
        probs[:, :-1] = np.exp(np.fmax(log_probs, _LOG_PROB_FLOOR), dtype=np.float64)
        rankings = np.argsort(-probs[:, : self._alphabet.blank])[:, : max(self._width, 64)]
        return zip((row.data for row in probs), rankings.tolist(), strict=True)

    def _advance(
        self, beam: list[_Hypothesis], probs: Sequence[float], ranking: list[int]
    ) -> list[_Hypothesis]:
        """The beam one frame later, best first, scaled as if its best had weighed 1."""
        by_text = {hypothesis[2]: hypothesis for hypothesis in beam}
        space, symbols, step = self._space, self._alphabet.symbols, self._guide.step
        scale, blank_prob = 1 / beam[0][0], probs[self._alphabet.blank]

        after: list[_Hypothesis] = []
        for weight, blank_end, text, label, state, gain in beam:
            label_end = weight if label == space else weight - blank_end
            if parent := by_text.get(text[:-1]):
                label_end += gain * (parent[1] if parent[3] == label else parent[0])
            blank_end = weight * blank_prob * scale
            weight = blank_end + label_end * probs[label] * scale
            after.append((weight, blank_end, text, label, state, gain))

        floor = self._reach * max(blank_prob, probs[ranking[0]] if ranking else 0.0)
        for label in ranking:
            if len(after) >= self._width:
                after.sort(key=_WEIGHT, reverse=True)
                del after[self._width :]
                floor = max(floor, after[-1][0])
            prob, character = probs[label], symbols[label]
            needed = floor / scale / self._headroom / prob
            if beam[0][0] < needed:
                break
            for weight, blank_end, text, last, state, _ in beam:
                if weight < needed:
                    break
                if last == label:
                    weight = 0.0 if label == space else blank_end
                if weight < needed or (text := text + character) in by_text:
                    continue
                state, score = step(state, character)
                if not -_MAX_LOG_GAIN < score < _MAX_LOG_GAIN:
                    score = math.copysign(_MAX_LOG_GAIN, score)
                gain = math.exp(score)
                after.append((weight * scale * prob * gain, 0.0, text, label, state, gain))

        after.sort(key=_WEIGHT, reverse=True)
        del after[self._width :]
        while after[-1][0] < after[0][0] * self._reach:
            after.pop()
        return after


def _settle(beam: list[_Hypothesis], count: int) -> tuple[str, list[_Hypothesis]]:
    """Close old questions, so that neither the beam nor its texts fill up with the past.

    Of the hypotheses that differ only long ago, the best `count` stay. The start that all then
    share is cut off and returned.
    """
    if len(beam[0][2]) <= _OPEN_CHARACTERS:
        return "", beam
    seen: Counter[str] = Counter()
    kept = []
    for hypothesis in beam:
        ending = hypothesis[2][-_OPEN_CHARACTERS:]
        seen[ending] += 1
        if seen[ending] <= count:
            kept.append(hypothesis)
    texts = [hypothesis[2] for hypothesis in kept]
    shared = os.path.commonprefix(texts)[:-_OPEN_CHARACTERS]  # noqa: RUF071 (these are no paths)
    return shared, [(*each[:2], each[2][len(shared) :], *each[3:]) for each in kept]
