"""CTC prefix beam search: the likeliest texts, each summed over its alignments.

flashlight-text's own decoders spell only the words of a lexicon, or take no word model. This
one spells anything, and leaves the judging of words to a `Guide`.
"""

import math
import operator
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from deepspeech_tf.text.tokenizer import Tokenizer, has_long_labels

# The search multiplies probabilities, which is far cheaper in Python than adding their
# logarithms. These bounds keep every product within a float's range.
_LOG_PROB_FLOOR = -100.0
_MAX_LOG_GAIN = 250.0

_FRAMES_PER_BLOCK = 16
_OPEN_LABELS = 32
"""Hypotheses that agree on so many last labels have the same future, near enough."""


class Guide(Protocol):
    """Scores a text as it is spelt, in natural logarithms. Its states are never changed.

    Texts come with no leading or doubled space, and a trailing one must not change the total.
    """

    headroom: float
    """How much one character may gain, as far as pruning should allow for it."""

    def start(self) -> Any: ...

    def step(self, state: Any, character: str, /) -> tuple[Any, float]: ...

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


class _LabelByLabel:
    """Takes a guide through all the characters of a label in one step."""

    def __init__(self, guide: Guide, longest_label: int) -> None:
        self._guide, self.headroom = guide, guide.headroom * longest_label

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


class Found(NamedTuple):
    """A text, its score over all the labels that spell it, and the likeliest such labels."""

    text: str
    score: float
    labels: list[int]


# A hypothesis is a bare tuple, for speed:
#   weight     the summed probability of its alignments, times all that the guide gave it
#   blank_end  the part of that weight whose alignments end in a blank
#   spelling   its labels as a string, each as the character with that number
#   label (the last of them), state (the guide's)
#   gain       the factor that the guide gave its last label
_Hypothesis = tuple[float, float, str, int, Any, float]
_WEIGHT = operator.itemgetter(0)


class BeamSearch:
    def __init__(self, tokenizer: Tokenizer, width: int, guide: Guide) -> None:
        self._has_long_labels = has_long_labels(tokenizer)
        if self._has_long_labels:
            guide = _LabelByLabel(guide, max(map(len, tokenizer.symbols)))
        self._tokenizer, self._width, self._guide = tokenizer, width, guide
        # An alphabet without a space gets one, in a column of zeros after the blank's.
        self._space = tokenizer.num_classes if tokenizer.space is None else tokenizer.space
        # A wider beam also reaches further below its best, so that it tends to the exact answer.
        self._reach = math.exp(-5 - 3 * math.log(width))
        self._headroom = math.exp(min(guide.headroom, _MAX_LOG_GAIN))

    def best(self, log_probs: np.ndarray, count: int) -> list[Found]:
        """Up to `count` different texts for `log_probs` [frames, classes], best first."""
        # The empty text behaves as if it ended in a space: another space leaves it as it is.
        beam: list[_Hypothesis] = [(1.0, 1.0, "", self._space, self._guide.start(), 0.0)]
        settled, log_scale = [], 0.0
        for first in range(0, len(log_probs), _FRAMES_PER_BLOCK):
            for probs, ranking in self._frames(log_probs[first : first + _FRAMES_PER_BLOCK]):
                log_scale += math.log(beam[0][0])
                beam = self._advance(beam, probs, ranking)
            shared, beam = _settle(self._merged(beam) if self._has_long_labels else beam, count)
            settled.append(shared)

        scores: dict[str, float] = defaultdict(lambda: -math.inf)
        spellings: dict[str, str] = {}
        for weight, _, spelling, _, state, _ in beam:
            spelling = spelling.removesuffix(chr(self._space))
            text = self._tokenizer.decode(map(ord, spelling))
            spellings.setdefault(text, spelling)
            scores[text] = np.logaddexp(scores[text], math.log(weight) + self._guide.finish(state))
        found = []
        for text in sorted(scores, key=scores.__getitem__, reverse=True)[:count]:
            labels = [*map(ord, "".join(settled) + spellings[text])]
            score = float(scores[text]) + log_scale
            found.append(Found(self._tokenizer.decode(labels), score, labels))
        return found

    def _merged(self, beam: list[_Hypothesis]) -> list[_Hypothesis]:
        """Spellings of one text with one last label have one future, and need only one place."""
        merged: dict[tuple[str, int], _Hypothesis] = {}
        for each in beam:
            key = self._tokenizer.decode(map(ord, each[2])), each[3]
            if best := merged.get(key):
                each = (best[0] + each[0], best[1] + each[1], *best[2:])
            merged[key] = each
        return sorted(merged.values(), key=_WEIGHT, reverse=True)

    def _frames(self, log_probs: np.ndarray) -> Iterator[tuple[Any, list[int]]]:
        """Each frame's probabilities, and the labels that are worth trying, likeliest first."""
        probs = np.zeros((len(log_probs), self._tokenizer.num_classes + 1))
        probs[:, :-1] = np.exp(np.fmax(log_probs, _LOG_PROB_FLOOR), dtype=np.float64)
        rankings = np.argsort(-probs[:, : self._tokenizer.blank])[:, : max(self._width, 64)]
        return zip((row.data for row in probs), rankings.tolist(), strict=True)

    def _advance(
        self, beam: list[_Hypothesis], probs: Sequence[float], ranking: list[int]
    ) -> list[_Hypothesis]:
        """The beam one frame later, best first, scaled as if its best had weighed 1."""
        by_spelling = {hypothesis[2]: hypothesis for hypothesis in beam}
        space, symbols, step = self._space, self._tokenizer.symbols, self._guide.step
        scale, blank_prob = 1 / beam[0][0], probs[self._tokenizer.blank]

        after: list[_Hypothesis] = []
        for weight, blank_end, spelling, label, state, gain in beam:
            label_end = weight if label == space else weight - blank_end
            if parent := by_spelling.get(spelling[:-1]):
                label_end += gain * (parent[1] if parent[3] == label else parent[0])
            blank_end = weight * blank_prob * scale
            weight = blank_end + label_end * probs[label] * scale
            after.append((weight, blank_end, spelling, label, state, gain))

        floor = self._reach * max(blank_prob, probs[ranking[0]] if ranking else 0.0)
        for label in ranking:
            if len(after) >= self._width:
                after.sort(key=_WEIGHT, reverse=True)
                del after[self._width :]
                floor = max(floor, after[-1][0])
            prob, symbol, code = probs[label], symbols[label], chr(label)
            needed = floor / scale / self._headroom / prob
            if beam[0][0] < needed:
                break
            for weight, blank_end, spelling, last, state, _ in beam:
                if weight < needed:
                    break
                if last == label:
                    weight = 0.0 if label == space else blank_end
                if weight < needed or (spelling := spelling + code) in by_spelling:
                    continue
                state, score = step(state, symbol)
                if not -_MAX_LOG_GAIN < score < _MAX_LOG_GAIN:
                    score = math.copysign(_MAX_LOG_GAIN, score)
                gain = math.exp(score)
                after.append((weight * scale * prob * gain, 0.0, spelling, label, state, gain))

        after.sort(key=_WEIGHT, reverse=True)
        del after[self._width :]
        while after[-1][0] < after[0][0] * self._reach:
            after.pop()
        return after


def _settle(beam: list[_Hypothesis], count: int) -> tuple[str, list[_Hypothesis]]:
    """Close old questions, so that neither the beam nor its spellings fill up with the past.

    Of the hypotheses that differ only long ago, the best `count` stay. The start that all then
    share is cut off and returned.
    """
    if len(beam[0][2]) <= _OPEN_LABELS:
        return "", beam
    seen: Counter[str] = Counter()
    kept = []
    for hypothesis in beam:
        ending = hypothesis[2][-_OPEN_LABELS:]
        seen[ending] += 1
        if seen[ending] <= count:
            kept.append(hypothesis)
    spellings = [hypothesis[2] for hypothesis in kept]
    shared = os.path.commonprefix(spellings)[:-_OPEN_LABELS]  # noqa: RUF071 (these are no paths)
    return shared, [(*each[:2], each[2][len(shared) :], *each[3:]) for each in kept]
