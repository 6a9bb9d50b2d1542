"""The tiers of a draft, and how to know them after a person has renamed, merged or deleted some.

For each speaker there is a tier of each kind, as in words@speaker 1. The words only repeat the
utterances, so they show which tier was drafted, and which of its rows are still as they were.
"""

import bisect
import re
import unicodedata
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from deepspeech_tf.data.layouts.annotations.document import BadSegment, Document, Segment, Tier

AUTHOR = "deepspeech-tf"
KINDS = UTTERANCES, WORDS, DOUBTFUL = "utterances", "words", "doubtful"
UNKNOWN_SPEAKER = "draft"
# A CTC model emits a letter somewhere within its sound, so the words' own times would clip it.
MARGIN_MILLISECONDS = 300
OUR_SPEAKER = re.compile(
    rf"({UNKNOWN_SPEAKER}|(channel|speaker) [0-9]+)( speaker [0-9]+)?( \(\d+\))?"
)
_CHANNEL = re.compile(r"[^@]*@channel ([0-9]{1,2})\b")


class Interval(NamedTuple):
    """Times are milliseconds."""

    start: int
    end: int
    text: str


def interval_of(segment: Segment | BadSegment) -> Interval:
    if isinstance(segment, BadSegment):
        return Interval(0, 0, "")
    return Interval(round(segment.start * 1000), round(segment.end * 1000), segment.text)


def intervals_of(tier: Tier) -> list[Interval]:
    return sorted(map(interval_of, tier.segments))


def plain(text: str) -> str:
    """Without what an editor may change unasked: line breaks, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def channel_label(channel: int) -> str:
    return f"channel {channel}"


def has_our_name(tier: Tier) -> bool:
    """Whether only a draft would call it so."""
    kind, _, speaker = tier.name.partition("@")
    return kind == DOUBTFUL or (kind in KINDS and bool(OUR_SPEAKER.fullmatch(speaker)))


class DraftTiers:
    """The roles that a file's tiers have, if it began as a draft."""

    def __init__(self, document: Document) -> None:
        self._document, names = document, {tier.name for tier in document.tiers}

        def repeats_speech(tier: Tier) -> bool:
            kind, at, speaker = tier.name.partition("@")
            is_beside = {UTTERANCES + at + speaker, DOUBTFUL + at + speaker} & names
            return kind in (WORDS, DOUBTFUL) and bool(is_beside or has_our_name(tier))

        self.repeats = [tier for tier in document.tiers if repeats_speech(tier)]
        self._others = [tier for tier in document.tiers if tier not in self.repeats]
        self._words = {t.name: intervals_of(t) for t in self.repeats if t.name.startswith(WORDS)}

    def holds_speech(self, tier: Tier) -> bool:
        is_named = tier.name.partition("@")[0] == UTTERANCES
        return tier not in self.repeats and (is_named or bool(self._words_of(tier)))

    def channel_of(self, tier: Tier) -> int | None:
        found = _CHANNEL.match(tier.name) or _CHANNEL.match(self._words_of(tier))
        return int(found[1]) if found else None

    def unreviewed(self, recorded: Container[str]) -> Iterator[list[Interval]]:
        """Of tiers that are not `recorded`, the runs of rows that no correction follows."""
        for name, words in self._words.items():
            if name not in recorded and (utterances := self._last_utterances(name)):
                yield utterances
                yield [word for word in words if word.start >= utterances[0].start]
        if not self._words:  # Then nothing can show a correction.
            ours = filter(has_our_name, self._others)
            yield from (intervals_of(tier) for tier in ours if tier.name not in recorded)

    def _words_of(self, tier: Tier) -> str:
        """The tier whose words most of these rows hold, as a translation's do not, if any."""
        rows = intervals_of(tier)
        shared = {
            name: [any(w.text in row.text for w in words[_within(words, row)]) for row in rows]
            for name, words in self._words.items()
        }
        if 2 * sum(map(any, zip(*shared.values(), strict=True))) <= len(rows):
            return ""
        return max(shared, key=lambda name: sum(shared[name]))

    def _last_utterances(self, name: str) -> list[Interval]:
        """Of any tier, those that are just as the last words of the tier `name` make them.

        A person's tiers may have the same names and words, but not margins of exactly that length.
        """
        words, ending_with = self._words[name], {}
        for row in (row for tier in self._others for row in intervals_of(tier)):
            held = _within(words, row)
            if plain(row.text).replace(" ", "") == plain("".join(w.text for w in words[held])):
                ending_with[held.stop] = held.start, row
        document, found, stop = self._document, [], len(words)
        is_ours = document.properties.get("AUTHOR") == AUTHOR or any(
            map(has_our_name, self.repeats)
        )
        # An ELAN file does not say how long its recording is.
        length = round(document.seconds * 1000) or max(
            (r.end for _, r in ending_with.values()), default=0
        )
        next_cut = length
        while stop in ending_with and (first := ending_with[stop][0]) < stop:
            start, end, _ = row = ending_with[stop][1]
            cut = (words[first - 1].end + words[first].start) // 2 if first else 0
            early = words[first].start - MARGIN_MILLISECONDS
            late = words[stop - 1].end + MARGIN_MILLISECONDS
            # Only the plain tier is sure to have had no person's rows to cut its margins short.
            if name == WORDS and (start != max(early, cut) or abs(end - min(late, next_cut)) > 1):
                break
            is_ours = is_ours or (name == WORDS and (0 < start == early or late == end < length))
            found.append(row)
            stop, next_cut = first, cut
        return found[::-1] if is_ours else []


def _within(words: Sequence[Interval], row: Interval) -> slice:
    return slice(*(bisect.bisect_left(words, at, key=lambda w: w.start) for at in row[:2]))
