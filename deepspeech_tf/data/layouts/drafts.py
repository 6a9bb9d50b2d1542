"""Drafts: what `transcribe` wrote, and how much of it a person has corrected since.

A draft's record has a checksum for each row of each tier. An ELAN file carries its record. The
other formats have no place for one that editors keep, so theirs lie in a hidden folder beside them.
"""

import contextlib
import hashlib
import itertools
import json
import os
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from deepspeech_tf.data.layouts.annotations import READERS, TIERED_SUFFIXES
from deepspeech_tf.data.layouts.annotations.document import BadSegment, Document, Segment, Tier
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault
from deepspeech_tf.data.utterance import LeftOut, Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.storage.atomic import FileKept, atomic_file, explain_write_errors, write_text

AUTHOR = "deepspeech-tf"
ELAN_PROPERTY = "deepspeech-tf.draft"
RECORD_FOLDER = ".deepspeech-tf-drafts"
CHECKED = ".checked"
# A CTC model emits a letter somewhere within its sound, so the words' own times would clip it.
MARGIN_MILLISECONDS = 300
# A draft has a tier of each kind for each speaker, as in words@speaker 1.
TIER_KINDS = UTTERANCES, _WORDS, _DOUBTFUL = "utterances", "words", "doubtful"
UNKNOWN_SPEAKER = "draft"
_CHANNEL = re.compile(r"[^@]*@channel ([0-9]{1,2})\b")
_NUMBERED_SPEAKER = re.compile(r"((channel|speaker) [0-9]+ ?)+(\([0-9]+\))?")

Interval = tuple[int, int, str]
"""A start and an end in milliseconds, and the text."""
Record = dict[str, list[str]]


class Uncorrected(RowFault):
    """The fault of a row that is still as the model wrote it."""

    def __init__(self, reason: str = "nobody has changed this draft") -> None:
        cure = f"correct it, or if it is right, put {CHECKED} before the suffix of the file's name"
        super().__init__(reason, cure, "draft")

    def at(self, file: str, line: int, audio: str = "") -> LeftOut:
        return LeftOut(file, line, audio, self.kind, self.reason, self.cure)


UNCHANGED = Uncorrected()
AFTER_LAST_CORRECTION = Uncorrected("the row comes after the last correction of this draft")


class Draft:
    """An annotation file beside its record. A person's own file has an empty record."""

    def __init__(self, file: str, document: Document) -> None:
        self.record = _stored_record(file)
        is_checked = os.path.splitext(file)[0].lower().endswith(CHECKED)
        inferred = {} if is_checked else _inferred_record(document)
        if not self.record and not is_checked:
            self.record = _parsed(document.properties.get(ELAN_PROPERTY, "")) or inferred
        self.began_as_draft = is_checked or bool(self.record)
        self._names = {tier.name for tier in document.tiers}
        # A tier that was added or renamed corrects no row.
        self.is_unchanged = bool(self.record) and [
            _checksums(_intervals(tier)) for tier in document.tiers if tier.segments
        ] == list(filter(None, self.record.values()))
        # A copy with more tiers may have taken the place of the file that the record is of.
        self.record = inferred | self.record

    def holds_speech(self, tier: Tier) -> bool:
        return self.began_as_draft and tier.name.partition("@")[0] == UTTERANCES

    def repeats_speech(self, tier: Tier) -> bool:
        """Whether `tier` has words or doubtful words, which only repeat the utterances."""
        kind, at, speaker = tier.name.partition("@")
        is_beside = {UTTERANCES + at + speaker, _DOUBTFUL + at + speaker} & self._names
        return self.began_as_draft and kind in (_WORDS, _DOUBTFUL) and bool(is_beside)

    def channel_of(self, tier: Tier) -> int | None:
        found = _CHANNEL.match(tier.name)
        return int(found[1]) if found and self.began_as_draft else None

    def speaker(self, name: str, audio: str) -> str:
        """A number stands for a person only within its recording."""
        if self.began_as_draft and _NUMBERED_SPEAKER.fullmatch(name):
            return f"{Path(audio).stem} {name}"
        return "" if self.began_as_draft and name.split(" (")[0] == UNKNOWN_SPEAKER else name

    def uncorrected(self, tier: Tier) -> list[int]:
        """The indices of the rows after the tier's last correction, which may be a deletion."""
        if not self.record:
            return []
        sums = _checksums(_intervals(tier))[::-1]
        tails = (
            itertools.takewhile(bool, map(str.__eq__, sums, reversed(drafted)))
            for drafted in self.record.values()
        )
        # A file may list a corrected row last, wherever it is in time.
        order = sorted(range(len(sums)), key=lambda at: _interval(tier.segments[at]))
        return order[len(order) - max(map(sum, tails)) :]


def has_record(file: str) -> bool:
    return bool(_stored_record(file))


def is_draft_text(file: str, text: str) -> bool:
    """Whether `text`, the transcript that `file` holds, is as the model wrote it."""
    record = _stored_record(file)
    return bool(record) and record == _text_record(text)


def mark_drafts(file: str, rows: Iterator[Row]) -> Iterator[Row]:
    """The rows of a JSON manifest, which `transcribe` may have written."""
    record = _stored_record(file)
    for row in rows:
        is_draft = record and isinstance(row, Utterance) and record == _text_record(row.text)
        yield UNCHANGED.at(row.file, row.line, row.audio) if is_draft else row


def record_of(tiers: Mapping[str, Sequence[Interval]]) -> Record:
    return {name: _checksums(intervals) for name, intervals in tiers.items()}


def channel_label(channel: int) -> str:
    return f"channel {channel}"


def may_write(path: Path, overwrite: bool) -> bool:
    """Whether a new draft at `path` would take the place of nothing that must be kept."""
    if os.path.lexists(path.with_stem(path.stem + CHECKED)):
        return False
    return not os.path.lexists(path) or (overwrite and _is_replaceable(path, _stored_record(path)))


def write_draft(
    path: Path, content: str, overwrite: bool, copied: Mapping[str, list[str] | None] | None = None
) -> None:
    """Write a draft and its record, or raise FileKept.

    `copied` has the tiers that came from another file, each with its record there, if it had one.
    """
    if not may_write(path, overwrite):
        raise FileKept(path)
    copied = copied or {}
    old, record_path, suffix = _stored_record(path), _record_path(path), path.suffix.lower()
    try:
        with atomic_file(path, may_replace=lambda: overwrite and _is_replaceable(path, old)) as new:
            new.write(content)
            new.flush()
            # The record comes first, so that a kill leaves no draft without one.
            if suffix not in READERS:
                text = json.loads(content)["text"] if suffix == ".jsonl" else content
                write_text(record_path, serialised(_text_record(text)))
            elif suffix != ".eaf":
                tiers = [t for t in READERS[suffix](new.name, None).tiers if t.name not in copied]
                record = {name: sums for name, sums in copied.items() if sums}
                write_text(record_path, serialised(record | _record(Document(tiers))))
    except BaseException:
        with contextlib.suppress(UserError), explain_write_errors(path):
            if not (os.path.isfile(path) and path.read_bytes() == content.encode(errors="replace")):
                write_text(record_path, serialised(old)) if old else record_path.unlink()
        raise


def _is_replaceable(path: Path, stored: Record) -> bool:
    """Tiers are replaced only if a record proves them unchanged. An inferred one does not."""
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    if path.suffix.lower() not in TIERED_SUFFIXES:
        return True
    try:
        document = READERS[path.suffix.lower()](str(path), None)
    except UserError:
        return False
    record = stored or _parsed(document.properties.get(ELAN_PROPERTY, ""))
    has_other_work = document.has_other_work or document.properties.get("AUTHOR", AUTHOR) != AUTHOR
    return bool(record) and record == _record(document) and not has_other_work


def _inferred_record(document: Document) -> Record:
    """For tiers whose record is lost."""
    tiers = {tier.name: tier for tier in document.tiers}
    suffixes = [name.removeprefix(UTTERANCES) for name in tiers if name.startswith(UTTERANCES)]
    record: Record = {}
    for suffix in suffixes:
        if _WORDS + suffix in tiers:
            record |= _inferred_tiers(
                document, {k: t for k in TIER_KINDS if (t := tiers.get(k + suffix))}
            )
    return record


def _inferred_tiers(document: Document, tiers: Mapping[str, Tier]) -> Record:
    """Of one speaker's tiers by kind, the last utterances that are just as their words make them.

    A person's tiers may have the same names and words, but not margins of exactly that length.
    """
    utterances, words = _intervals(tiers[UTTERANCES]), _intervals(tiers[_WORDS])
    is_ours = document.properties.get("AUTHOR") == AUTHOR or _DOUBTFUL in tiers
    # Between a person's rows, the margins were cut short.
    has_own_margins = _DOUBTFUL not in tiers or len(document.tiers) == len(tiers)
    count, stop = 0, len(words)
    # An ELAN file does not say how long its recording is.
    length = round(document.seconds * 1000) or (utterances[-1][1] if utterances else 0)
    next_cut = length
    for start, end, text in reversed(utterances):
        first = stop
        while first and words[first - 1][0] >= start:
            first -= 1
        if first == stop:
            break
        cut = (words[first - 1][1] + words[first][0]) // 2 if first else 0
        early, late = (
            words[first][0] - MARGIN_MILLISECONDS,
            words[stop - 1][1] + MARGIN_MILLISECONDS,
        )
        spelled = "".join(word for *_, word in words[first:stop])
        has_its_times = start == max(early, cut) and abs(end - min(late, next_cut)) <= 1
        if (has_own_margins and not has_its_times) or _plain(text).replace(" ", "") != _plain(
            spelled
        ):
            break
        is_ours = is_ours or 0 < start == early or late == end < length
        count, stop, next_cut = count + 1, first, cut
    if not is_ours:
        return {}
    found = {UTTERANCES: utterances[len(utterances) - count :], _WORDS: words[stop:]}
    return {t.name: _checksums(found.get(kind, _intervals(t))) for kind, t in tiers.items()}


def _record(document: Document) -> Record:
    record = {tier.name: _checksums(_intervals(tier)) for tier in document.tiers}
    return record if len(record) == len(document.tiers) else {}


def _text_record(text: str) -> Record:
    return {"": _checksums([(0, 0, text)])}


def _intervals(tier: Tier) -> list[Interval]:
    return sorted(map(_interval, tier.segments))


def _interval(segment: Segment | BadSegment) -> Interval:
    if isinstance(segment, BadSegment):
        return 0, 0, ""
    return round(segment.start * 1000), round(segment.end * 1000), segment.text


def _checksums(intervals: Iterable[Interval]) -> list[str]:
    rows = (f"{start} {end} {_plain(text)}" for start, end, text in intervals)
    return [f"{zlib.crc32(row.encode(errors='replace')):08x}" for row in rows]


def _plain(text: str) -> str:
    """Without what an editor may change unasked: line breaks, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _record_path(file: str | Path) -> Path:
    """Its name is a hash, so that it is never too long and no tool takes it for a transcript."""
    folder, name = os.path.split(os.path.realpath(file) if os.path.islink(file) else file)
    stem, suffix = os.path.splitext(unicodedata.normalize("NFC", name))
    key = hashlib.sha256(os.fsencode(stem + suffix.lower())).hexdigest()[:32]
    return Path(folder, RECORD_FOLDER, key)


def _stored_record(file: str | Path) -> Record:
    path = _record_path(file)
    try:
        return _parsed(path.read_text("ascii", "replace")) if os.path.isfile(path) else {}
    except OSError as error:
        raise UserError(
            f"{path} cannot be read ({error.strerror}): check its permissions."
        ) from None


def serialised(record: Record) -> str:
    return ";".join(f"{name}:{' '.join(sums)}" for name, sums in record.items())


def _parsed(text: str) -> Record:
    tiers = (tier.partition(":") for tier in text.split(";"))
    return {name.strip(): sums.split() for name, colon, sums in tiers if colon}
