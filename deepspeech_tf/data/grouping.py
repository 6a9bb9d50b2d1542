"""Which rows must share a set: those of one speaker, one recording or one stretch of audio."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from deepspeech_tf.data.utterance import Utterance

# Neighbouring segments' times are rounded, and so may seem to overlap.
_SECONDS_OF_SLACK = 0.05


class Grouping(NamedTuple):
    """Lists of row indices, and which of "speaker" and "recording" no two of them share."""

    groups: list[list[int]]
    apart: tuple[str, ...]


def groupings(rows: Sequence[Utterance]) -> Iterator[Grouping]:
    """From the strictest down. Each joins copies of a clip, and segments that overlap."""
    links: dict[str, Sequence[Hashable]] = {
        "speaker": [row.speaker for row in rows],
        "recording": [row.audio for row in rows],
    }
    always: list[Sequence[Hashable]] = [[row.audio_hashes[:8] for row in rows], _stretches(rows)]
    for names in (("speaker", "recording"), ("recording",), ("speaker",), ()):
        if all(any(links[name]) for name in names):
            yield Grouping(_connected(always + [links[name] for name in names]), names)


def kept_apart(sets: Sequence[Sequence[Utterance]]) -> tuple[str, ...]:
    """Which of "speaker" and "recording" every row names, and no two of `sets` share."""
    apart = []
    for name, field in {"speaker": "speaker", "recording": "audio"}.items():
        values = [value for rows in sets for value in {getattr(row, field) for row in rows}]
        apart += [name] if all(values) and len(values) == len({*values}) else []
    return tuple(apart)


def _stretches(rows: Sequence[Utterance]) -> list[int]:
    """A number from 1 for each row, which it shares with the rows whose audio overlaps its own."""
    numbers, number, audio, end = [0] * len(rows), 0, None, 0.0
    for index in sorted(range(len(rows)), key=lambda i: (rows[i].audio, rows[i].offset or 0)):
        row = rows[index]
        start = row.offset or 0.0
        if row.audio != audio or start >= end - _SECONDS_OF_SLACK:
            number, audio, end = number + 1, row.audio, 0.0
        numbers[index], end = number, max(end, start + (row.duration or 0))
    return numbers


def _connected(columns: Sequence[Sequence[Hashable]]) -> list[list[int]]:
    """The connected groups, where rows are linked by an equal value, not empty, in any column."""
    parents = list(range(len(columns[0])))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for column in columns:
        first_with: dict[Hashable, int] = {}
        for index, value in enumerate(column):
            if value:
                parents[root(index)] = root(first_with.setdefault(value, index))
    groups: dict[int, list[int]] = {}
    for index in range(len(parents)):
        groups.setdefault(root(index), []).append(index)
    return list(groups.values())
