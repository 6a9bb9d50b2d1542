"""Matching a loose transcript with the model's own reading: which stretches of the two agree.

It is an edit distance over letters with one more move, a skip of any amount of both texts for a
fixed penalty. Only letters are compared, so the costs suit a sure model and an unsure one alike.
"""

import bisect
import collections
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deepspeech_tf.decoding.alignment.anchors import find_anchors

# Scores are log-odds against chance, in units of which a wrong, missing or extra letter costs ten.
_WRONG, _UNITS_IN_A_BIT = 10, 4.5
# Paid to begin a skip and again to end it. What a transcript leaves out mostly lies between pauses.
_PENALTY_IN_SPEECH, _PENALTY_IN_PAUSE = 50, 18
_FULL_PAUSE_SECONDS = 0.4
_SHORTEST_MATCH_UNITS = 400  # About 30 letters of English.
_MOST_CELLS = 4 * 10**6
_NEVER = -(10**8)


class Match(NamedTuple):
    """Words of the transcript, and the letters that the model wrote for them."""

    words: range
    decoded: range


def find_matches(words: Sequence[str | None], decoded: str, gaps: np.ndarray) -> list[Match]:
    """The stretches that agree, in order. All else is skipped, as is each word that is None.

    `decoded` has no spaces. `gaps` has the seconds before each of its letters and after the last.
    """
    written = "".join(word or "\0" for word in words)
    edges = [0, *itertools.accumulate(len(word or "\0") for word in words)]
    penalties = np.interp(gaps, (0.1, _FULL_PAUSE_SECONDS), (_PENALTY_IN_SPEECH, _PENALTY_IN_PAUSE))
    reward = _reward(written)
    codes = np.fromiter(map(ord, decoded), np.int32)
    corners = [(0, 0), *find_anchors(written, decoded, edges), (len(written), len(decoded))]
    matches: list[Match] = []
    for (a, b), (c, d) in itertools.pairwise(corners):
        if (c - a) * (d - b) > _MOST_CELLS:  # Minutes of both, with no anchor: they do not agree.
            continue
        first, stop = bisect.bisect_left(edges, a), bisect.bisect_left(edges, c)
        found = _matches_in(words[first:stop], codes[b:d], penalties[b : d + 1], reward)
        for from_word, to_word, from_letter, to_letter in reversed([*found]):
            begins = first + from_word, b + from_letter
            if matches and begins == (matches[-1].words.stop, matches[-1].decoded.stop):
                before = matches.pop()
                begins = before.words.start, before.decoded.start
            matches.append(
                Match(range(begins[0], first + to_word), range(begins[1], b + to_letter))
            )
    # Among pages that differ, a few words are bound to agree by chance.
    least = min(_SHORTEST_MATCH_UNITS / reward, len(written) / 4, len(decoded) / 4)
    return [match for match in matches if len(match.decoded) >= least]


def _reward(text: str) -> int:
    """What a right letter gains: more in a script of many letters, where chance agrees less."""
    same = sum(count * (count - 1) for count in collections.Counter(text).values())
    chance = (same + 3) / (len(text) * (len(text) - 1) + 50)  # A short text is taken for English.
    return max(_WRONG, round(_UNITS_IN_A_BIT * math.log2(0.5 / chance)))


def _matches_in(
    words: Sequence[str | None], decoded: np.ndarray, penalties: np.ndarray, reward: int
) -> Iterator[tuple[int, int, int, int]]:
    """From the last to the first, each match's first and stop word and first and stop letter.

    A score carries, in its low bits, the cell where its match or its skip began. The way back then
    leaps from skip to skip, and only the rows between words need to be kept.
    """
    width = len(decoded) + 1
    unit = width * (len(words) + 1)
    columns, usual_penalties = np.arange(width), penalties.astype(np.int64) * unit
    ramp, right, wrong = columns * _WRONG * unit, reward * unit, -_WRONG * unit
    never = np.full(width, _NEVER * unit)

    def with_insertions(scores: np.ndarray) -> np.ndarray:
        return np.maximum.accumulate(scores + ramp) - ramp

    matching, skipping = -ramp, never
    began = np.empty((2, len(words) + 1, width), np.int64)
    for row, word in enumerate(["", *words]):
        for character in word or "":
            paired = matching[:-1] + np.where(decoded == ord(character), right, wrong)
            matching = matching + wrong
            np.maximum(matching[1:], paired, out=matching[1:])
            matching = with_insertions(matching)
        matching = never if word is None else matching
        # A word that cannot be spelt must be skipped, so skipping its sound costs nothing.
        is_forced = None in words[max(row - 1, 0) : row + 1]
        cells = row * width + columns
        penalties = 0 * usual_penalties if is_forced else usual_penalties
        began[0, row] = matching % unit
        leaving = matching - began[0, row] - penalties + cells
        skipping = np.maximum.accumulate(np.maximum(skipping, leaving))
        began[1, row] = skipping % unit
        ends_in_a_match = matching[-1] // unit >= (skipping[-1] - penalties[-1]) // unit
        matching = np.maximum(
            matching, with_insertions(skipping - began[1, row] - penalties + cells)
        )

    cell, is_match = unit - 1, ends_in_a_match
    while cell:
        end, cell = cell, int(began[int(not is_match)].flat[cell])
        if is_match and cell // width < end // width:
            yield cell // width, end // width, cell % width, end % width
        is_match = not is_match
