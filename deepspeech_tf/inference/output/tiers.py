"""A draft's tiers, for each speaker: utterances to correct, their words, and the doubtful words."""

import bisect
import itertools
import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from deepspeech_tf.data.layouts import drafts
from deepspeech_tf.data.layouts.annotations.draft_tiers import (
    KINDS,
    MARGIN_MILLISECONDS,
    UNKNOWN_SPEAKER,
    Interval,
    channel_label,
)
from deepspeech_tf.decoding.words import Word, text_of
from deepspeech_tf.inference.output.phrases import by_speaker, phrases

# With its margins, an utterance stays well within what `train` takes by default.
LONGEST_SECONDS = 15.0
BREAKING_PAUSE_SECONDS = 0.6
NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Original(NamedTuple):
    """A partly transcribed file, whose copy gets the draft's tiers.

    `origin` is the recording's time at the file's 0, and `empty` has the spans of the recording
    that the file leaves empty, in seconds.
    """

    file: str
    encoding: str | None
    origin: float
    empty: Sequence[tuple[float, float]]
    tier_names: Collection[str]
    record: drafts.Record


class LinkedAudio(NamedTuple):
    """The recording, its length, where the result is written, and the one channel that was read."""

    audio: str
    seconds: float
    target: Path | None = None
    channel: int | None = None
    original: Original | None = None


Tiers = dict[str, list[Interval]]


def tiers_of(words: Sequence[Word], source: LinkedAudio | None) -> tuple[Tiers, int]:
    """The tiers, and the whole length. Without a `source`, that ends with the last word."""
    seconds = source.seconds if source else max((word.end for word in words), default=0)
    length = max(int(seconds * 1000) if source else round(seconds * 1000), len(words), 1)
    original = source.original if source else None
    stretches, origin = [(0, length)], 0
    if original:
        origin = round(original.origin * 1000)
        stretches = [(math.ceil(1000 * a), int(min(1000 * b, length))) for a, b in original.empty]
    tiers: Tiers = {}
    for speaker, spoken in (by_speaker(words) or {None: []}).items():
        suffix = _suffix(speaker, source)
        tiers |= {kind + suffix: [] for kind in KINDS}
        middles = [500 * (word.start + word.end) for word in spoken]
        for first, last in stretches:
            inside = spoken[slice(*(bisect.bisect(middles, at) for at in (first, last)))]
            found = _intervals(inside if original else spoken, first, last)
            for kind, intervals in zip(KINDS, found, strict=True):
                tiers[kind + suffix] += [
                    Interval(a - origin, b - origin, t) for a, b, t in intervals
                ]
    return tiers, length


def _suffix(speaker: str | None, source: LinkedAudio | None) -> str:
    """What follows the kind in a tier's name. A corpus takes the channel from it."""
    if not source:
        return f"@{speaker}" if speaker else ""
    labels = [speaker] if source.channel is None else [channel_label(source.channel), speaker]
    label = " ".join(filter(None, labels)) or (source.original and UNKNOWN_SPEAKER)
    taken = source.original.tier_names if source.original else ()
    options = (f"@{label}" + f" ({n})" * (n > 1) if label else "" for n in itertools.count(1))
    return next(s for s in options if not any(kind + s in taken for kind in KINDS))


def _intervals(words: Sequence[Word], first: int, last: int) -> list[list[Interval]]:
    """Of each kind, within two times. Both programs need them to have a length, and no overlap."""
    groups = phrases(
        words, BREAKING_PAUSE_SECONDS, lambda g: g[-1].end - g[0].start <= LONGEST_SECONDS
    )
    words = list(itertools.chain.from_iterable(groups))
    timed: list[Interval] = []
    for word in words:
        start = max(round(word.start * 1000), timed[-1].end if timed else first)
        text = NOT_IN_XML.sub("\ufffd", word.word)
        timed.append(Interval(start, max(round(word.end * 1000), start + 1), text))
    limit = last
    for at in reversed(range(len(timed))):  # Rounding may have pushed words past the end.
        end = min(timed[at].end, limit)
        limit = min(timed[at].start, end - 1)
        timed[at] = Interval(limit, end, timed[at].text)
    edges = [0, *itertools.accumulate(map(len, groups))]
    cuts = [first, *((timed[at - 1].end + timed[at].start) // 2 for at in edges[1:-1]), last]
    utterances = [
        Interval(
            max(timed[start].start - MARGIN_MILLISECONDS, cuts[number]),
            min(timed[stop - 1].end + MARGIN_MILLISECONDS, cuts[number + 1]),
            NOT_IN_XML.sub("\ufffd", text_of(groups[number])),
        )
        for number, (start, stop) in enumerate(itertools.pairwise(edges))
    ]
    doubtful = [each for each, w in zip(timed, words, strict=True) if w.is_doubtful]
    return [utterances, timed, doubtful]
