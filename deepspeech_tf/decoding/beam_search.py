"""CTC prefix beam search: the likeliest texts, each summed over its alignments.

It needs no lexicon: it spells anything, and leaves the judging of words to a `Scorer`.
"""

import heapq
import math
import operator
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepspeech_tf.decoding.scorers import MAX_LOG_GAIN, Ceilings, LabelByLabel, Scorer
from deepspeech_tf.text.tokenizer import Tokenizer, has_long_labels

# The search multiplies probabilities, which is far cheaper in Python than adding their logarithms.
_LOG_PROB_FLOOR = -80.0

_FRAMES_PER_BLOCK = 64
# The beam is recombined when it is full, or has grown by more than so many hypotheses.
_GROWTH = 6
# The shortcuts, as powers of the beam's reach: how far a label may be below its frame's likeliest,
# and a hypothesis below another that ends in the same word, or in the same two.
_LABEL_POWER, _SAME_WORD_POWER, _SAME_PAIR_POWER = 0.55, 0.3, 0.11
# Hypotheses that agree on so many last labels, or on so many last words and on all that the scorer
# looks back on, have the same future, near enough.
_OPEN_LABELS = 32
_OPEN_WORDS = 3


class Found(NamedTuple):
    """A text, its score over all the labels that spell it, and the likeliest such labels."""

    text: str
    score: float
    labels: list[int]


# A hypothesis is a bare tuple, for speed:
#   weight     the summed probability of its alignments, times all that the scorer gave it
#   blank_end  the part of that weight whose alignments end in a blank
#   spelling   its labels as a string, each as the character with that number
#   label (the last of them), state (the scorer's)
#   gain       the factor that the scorer gave its last label
#   ceilings   the scorer's, for the next label
_Hypothesis = tuple[float, float, str, int, Any, float, Ceilings]
_WEIGHT = operator.itemgetter(0)


class BeamSearch:
    """Shortcuts drop what is unlikely to come first. A `caution` above 1 loosens them."""

    def __init__(self, tokenizer: Tokenizer, width: int, scorer: Scorer, caution: float) -> None:
        self._has_long_labels = has_long_labels(tokenizer)
        if self._has_long_labels:
            scorer = LabelByLabel(scorer, max(map(len, tokenizer.symbols)))
        self._tokenizer, self._width, self._scorer = tokenizer, width, scorer
        self._blank = tokenizer.blank
        # An alphabet without a space gets one, in a column of zeros after the blank's.
        self._space = tokenizer.num_classes if tokenizer.space is None else tokenizer.space
        # A wider beam also reaches further below its best, so that it tends to the exact answer.
        self._reach = math.exp(-5 - 3 * math.log(width))
        self._headroom = math.exp(min(scorer.headroom, MAX_LOG_GAIN))
        self._label_reach = self._reach ** min(_LABEL_POWER * caution, 1) / self._headroom
        self._word_reach = self._reach ** (_SAME_WORD_POWER * caution)
        self._pair_reach = self._reach ** (_SAME_PAIR_POWER * caution)
        self._open_words = max(scorer.context_words, _OPEN_WORDS)

    def best(self, log_probs: np.ndarray, count: int) -> list[Found]:
        """Up to `count` different texts for `log_probs` [frames, classes], best first."""
        # The empty text behaves as if it ended in a space: another space leaves it as it is.
        state = self._scorer.start()
        beam = [(1.0, 1.0, "", self._space, state, 0.0, self._scorer.ceilings(state))]
        settled, log_scale, fewest = [], 0.0, 1
        for first in range(0, len(log_probs), _FRAMES_PER_BLOCK):
            for probs, ranking in self._frames(log_probs[first : first + _FRAMES_PER_BLOCK]):
                log_scale += math.log(beam[0][0])
                beam = self._advance(beam, probs, ranking)
                if (size := len(beam)) > fewest + _GROWTH or size == self._width:
                    beam = self._recombined(beam, count)
                    fewest = len(beam)
                elif size < fewest:
                    fewest = size
            shared, beam = _without_shared_start(self._recombined(beam, count))
            settled.append(shared)

        scores: dict[str, float] = defaultdict(lambda: -math.inf)
        spellings: dict[str, str] = {}
        for weight, _, spelling, _, state, *_ in beam:
            spelling = spelling.removesuffix(chr(self._space))
            text = self._tokenizer.decode(map(ord, spelling))
            spellings.setdefault(text, spelling)
            scores[text] = np.logaddexp(scores[text], math.log(weight) + self._scorer.finish(state))
        found = []
        for text in sorted(scores, key=scores.__getitem__, reverse=True)[:count]:
            labels = [*map(ord, "".join(settled) + spellings[text])]
            score = float(scores[text]) + log_scale
            found.append(Found(self._tokenizer.decode(labels), score, labels))
        return found

    def _recombined(self, beam: list[_Hypothesis], count: int) -> list[_Hypothesis]:
        """Of the hypotheses that differ only long ago, the best `count` stay.

        The others can never overtake them, and would only fill the beam. As a
        shortcut, one that differs more lately goes too if it is well behind.
        """
        space, count_of_words = chr(self._space), self._open_words
        word_reach, pair_reach = self._word_reach, self._pair_reach
        floors: dict[Any, float] = {}
        seen: dict[tuple[str, ...], int] = {}
        kept = []
        for hypothesis in self._merged(beam) if self._has_long_labels else beam:
            weight = hypothesis[0]
            words = hypothesis[2][-_OPEN_LABELS:].rsplit(space, count_of_words)
            if weight < floors.setdefault(words[-1], weight * word_reach):
                continue
            ending = tuple(words[-count_of_words:])
            if weight < floors.setdefault(ending[-2:], weight * pair_reach):
                continue
            seen[ending] = rank = seen.get(ending, 0) + 1
            if rank <= count:
                kept.append(hypothesis)
        return kept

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
        probs = np.zeros((len(log_probs), self._tokenizer.num_classes + 1), np.float32)
        np.exp(np.fmax(log_probs, _LOG_PROB_FLOOR), out=probs[:, :-1])
        is_likely = probs > probs.max(axis=1, keepdims=True) * self._label_reach
        is_likely[:, self._blank] = False
        frames, labels = np.divmod(likely := np.flatnonzero(is_likely), probs.shape[1])
        ranked = labels[np.lexsort((-probs.take(likely), frames))].tolist()
        start, most = 0, max(self._width, 64)
        for row, count in zip(probs, np.bincount(frames, None, len(probs)).tolist(), strict=True):
            yield row.data, ranked[start : start + min(count, most)]
            start += count

    def _advance(
        self, beam: list[_Hypothesis], probs: Sequence[float], ranking: Sequence[int]
    ) -> list[_Hypothesis]:
        """The beam one frame later, best first, scaled as if its best had weighed 1."""
        scale, blank_prob = 1 / beam[0][0], probs[self._blank]
        blank_scale = blank_prob * scale
        if not ranking:  # A sure blank changes no hypothesis's place.
            return [
                (weight * blank_scale, weight * blank_scale, spelling, label, state, gain, ceilings)
                for weight, _, spelling, label, state, gain, ceilings in beam
            ]

        by_spelling = {hypothesis[2]: hypothesis for hypothesis in beam}
        space, symbols, scorer = self._space, self._tokenizer.symbols, self._scorer

        after: list[_Hypothesis] = []
        for weight, blank_end, spelling, label, state, gain, ceilings in beam:
            label_end = weight if label == space else weight - blank_end
            if parent := by_spelling.get(spelling[:-1]):
                label_end += gain * (parent[1] if parent[3] == label else parent[0])
            blank_end = weight * blank_scale
            weight = blank_end + label_end * probs[label] * scale
            after.append((weight, blank_end, spelling, label, state, gain, ceilings))

        # A newcomer must be within reach and, once the beam is full, beat its lowest weight.
        least = self._reach * max(blank_prob, probs[ranking[0]])
        places: list[float] = []
        best, headroom, width = beam[0][0], self._headroom, self._width
        for label in ranking:
            prob, symbol = probs[label] * scale, symbols[label]
            needed = least / (headroom * prob)
            if best < needed:
                break
            character = chr(label)
            for weight, blank_end, spelling, last, state, _, (listed, other) in beam:
                if weight < needed:
                    break
                if last == label:
                    weight = 0.0 if label == space else blank_end
                if weight * listed.get(symbol, other) < needed:
                    continue
                if (spelling := spelling + character) in by_spelling:
                    continue
                state, score = scorer.step(state, symbol)
                if not -MAX_LOG_GAIN < score < MAX_LOG_GAIN:
                    score = math.copysign(MAX_LOG_GAIN, score)
                gain = math.exp(score)
                if (weight := weight * prob * gain) > least:
                    after.append(
                        (weight, 0.0, spelling, label, state, gain, scorer.ceilings(state))
                    )
                    if places:
                        heapq.heapreplace(places, weight)
                    elif len(after) >= width:
                        places = sorted(map(_WEIGHT, after))[-width:]
                    if places and places[0] > least:
                        least = places[0]

        after.sort(key=_WEIGHT, reverse=True)
        del after[width:]
        lowest = after[0][0] * self._reach
        while after[-1][0] < lowest:
            after.pop()
        return after


def _without_shared_start(beam: list[_Hypothesis]) -> tuple[str, list[_Hypothesis]]:
    """Cut off what all spellings began with long ago, so that they do not grow with the audio."""
    spellings = [hypothesis[2] for hypothesis in beam]
    shared = os.path.commonprefix(spellings)[:-_OPEN_LABELS]  # noqa: RUF071 (these are no paths)
    return shared, [(*each[:2], each[2][len(shared) :], *each[3:]) for each in beam]
