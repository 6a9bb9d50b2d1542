"""Drafts: what `transcribe` wrote, and how much of it a person has corrected since.

A draft's record has a checksum for each row of each tier. An ELAN file carries its record. The
other formats have no place for one that editors keep, so theirs lie in a hidden folder beside them.
"""

import contextlib
import hashlib
import itertools
import json
import os
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from deepspeech_tf.data.layouts.annotations import READERS, TIERED_SUFFIXES
from deepspeech_tf.data.layouts.annotations.document import Document, Tier, require_within_limit
from deepspeech_tf.data.layouts.annotations.draft_tiers import (
    AUTHOR,
    OUR_SPEAKER,
    UNKNOWN_SPEAKER,
    DraftTiers,
    Interval,
    has_our_name,
    interval_of,
    intervals_of,
    plain,
)
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault
from deepspeech_tf.data.utterance import LeftOut, Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.storage.atomic import FileKept, atomic_file, explain_write_errors, write_text
from deepspeech_tf.text.normalizer import SQUARE_TAG

ELAN_PROPERTY = "deepspeech-tf.draft"
RECORD_FOLDER = ".deepspeech-tf-drafts"
CHECKED = ".checked"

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
        self.tiers, self.record = DraftTiers(document), _stored_record(file)
        self.is_checked = os.path.splitext(file)[0].lower().endswith(CHECKED)
        runs = []
        if not self.is_checked:
            self.record = self.record or _parsed(document.properties.get(ELAN_PROPERTY, ""))
            # A record may be lost, or be of the file that a copy with more tiers has replaced.
            runs = [*self.record.values(), *map(_checksums, self.tiers.unreviewed(self.record))]
        rows = {each for tier in document.tiers if runs for each in _tier_checksums(tier)}
        self.began_as_draft = (
            self.is_checked or bool(runs) or any(map(has_our_name, document.tiers))
        )
        # A row that was only moved to another tier is no correction, and one that is gone is.
        tails = (itertools.takewhile(rows.__contains__, reversed(run)) for run in runs)
        self._unreviewed = set(itertools.chain(*tails))
        self.is_unchanged = bool(runs) and rows == self._unreviewed == set(itertools.chain(*runs))

    def speaker(self, name: str, audio: str) -> str:
        """A number stands for a person only within its recording."""
        if not (self.began_as_draft and OUR_SPEAKER.fullmatch(name)):
            return name
        recording = "/".join(Path(audio).with_suffix("").parts[-2:])
        return "" if name.startswith(UNKNOWN_SPEAKER) else f"{recording} {name}"

    def uncorrected(self, tier: Tier) -> list[int]:
        """The indices of the rows after the tier's last correction, which may be a deletion."""
        if not self._unreviewed:
            return []
        tail = itertools.takewhile(self._unreviewed.__contains__, reversed(_tier_checksums(tier)))
        # A file may list a corrected row last, wherever it is in time.
        order = sorted(range(len(tier.segments)), key=lambda at: interval_of(tier.segments[at]))
        return order[len(order) - len(list(tail)) :]


def has_record(file: str) -> bool:
    return bool(_stored_record(file))


def is_corrected(file: str) -> bool:
    """Whether an ELAN file began as a draft, and a person has since changed or checked it."""
    try:
        require_within_limit(file)
        draft = Draft(file, READERS[".eaf"](file, None))
    except UserError:
        return False
    return draft.began_as_draft and not draft.is_unchanged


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


def _record(document: Document) -> Record:
    record = {tier.name: _tier_checksums(tier) for tier in document.tiers}
    return record if len(record) == len(document.tiers) else {}


def _text_record(text: str) -> Record:
    return {"": _checksums([Interval(0, 0, SQUARE_TAG.sub(" ", text))])}


def _tier_checksums(tier: Tier) -> list[str]:
    """Subtitles name their speakers in tags, and naming one corrects nothing."""
    rows = intervals_of(tier)
    return _checksums(
        rows if tier.name else (r._replace(text=SQUARE_TAG.sub(" ", r.text)) for r in rows)
    )


def _checksums(intervals: Iterable[Interval]) -> list[str]:
    rows = (f"{start} {end} {plain(text)}" for start, end, text in intervals)
    return [f"{zlib.crc32(row.encode(errors='replace')):08x}" for row in rows]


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
