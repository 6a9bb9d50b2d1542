"""Recordings beside their transcripts and annotations, such that each is read from one file."""

import collections
import itertools
import logging
import math
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deepspeech_tf.data.layouts import drafts, sidecars
from deepspeech_tf.data.layouts.annotations.reading import (
    SUFFIXES,
    TIERED_SUFFIXES,
    AnnotationReader,
)
from deepspeech_tf.data.layouts.annotations.recordings import list_folder, name_key, recording_names
from deepspeech_tf.data.layouts.paths import COMMON_SUFFIXES
from deepspeech_tf.data.layouts.row_parsing import Row
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Rejection, Utterance
from deepspeech_tf.errors import UserError

log = logging.getLogger(__name__)


class Folder(NamedTuple):
    path: str
    pairs: list[sidecars.Pair]
    chapters: list[str]
    annotations: list[str]

    @classmethod
    def listing(cls, path: str, names: Sequence[str], only_suffix: str) -> "Folder":
        kept = [name for name in names if name.lower().endswith(only_suffix)]
        chapters = [os.path.join(path, n) for n in kept if n.endswith(sidecars.CHAPTER_SUFFIX)]
        annotations = [os.path.join(path, n) for n in kept if n.lower().endswith(SUFFIXES)]
        # CLAN and ELAN convert each other's files, so a CHAT file yields to its twin.
        stems = collections.Counter(map(_key, annotations))
        annotations = [a for a in annotations if stems[_key(a)] == 1 or a[-4:].lower() != ".cha"]
        pairs = [] if chapters else sidecars.pair_files(path, names, only_suffix)
        return cls(path, pairs, chapters, annotations)

    @property
    def has_txt(self) -> bool:
        names = (pair.transcript.lower() for pair in self.pairs if pair.audio)
        return bool(self.chapters) or any(name.endswith(".txt") for name in names)

    @property
    def has_transcripts(self) -> bool:
        return bool(self.chapters or self.annotations) or any(map(all, self.pairs))


def asked_suffixes(config: ReadingConfig) -> tuple[str, ...]:
    """The kinds of transcript that the flags name."""
    if suffix := (config.transcript_suffix or "").lower().lstrip("*"):
        return (suffix if suffix.startswith((".", "_", "-")) else f".{suffix}",)
    return TIERED_SUFFIXES if config.tier else ()


def read_recording(file: str, config: ReadingConfig) -> Iterator[Row]:
    """A recording that is named by itself, with whatever transcript lies beside it."""
    path, name = os.path.split(file)
    stems = {name_key(name), name_key(os.path.splitext(name)[0])}
    companions = list_folder(os.path.abspath(path)).companions
    others = sorted({other for stem in stems for other in companions.get(stem, ())})
    suffix = asked_suffixes(config)[0] if config.transcript_suffix else ""
    folder = Folder.listing(path, [name, *others], suffix)
    pairs = [pair for pair in folder.pairs if pair.audio]
    return read_tree(file, [folder._replace(pairs=pairs)], config)


def read_tree(root: str, folders: Sequence[Folder], config: ReadingConfig) -> Iterator[Row]:
    """A recording takes the kind that the flags ask for, or else plain text, or else any other.

    A draft with no correction hides no other transcript. A corrected ELAN draft hides plain text,
    which may be the same draft, saved from the page of `serve` with no record.
    """
    reader, files = AnnotationReader(config), [f for folder in folders for f in folder.annotations]
    asked = {f: reader.read(f) for f in files if f.lower().endswith(asked_suffixes(config))}
    written = _with_plain_text(folders, config) if files else set()
    elan = (f for f in files if written and f not in asked and f.lower().endswith(".eaf"))
    asked |= {f: reader.read(f) for f in elan if _names(f) & written and drafts.is_corrected(f)}
    taken = written | _recordings({f: asked[f] for f in asked.keys() - reader.drafts})
    others, left = {}, []
    recordings = {_key(f.path, pair.audio) for f in folders for pair in f.pairs} if files else set()
    for file in (file for file in files if file not in asked):
        keys = _names(file)
        # Beside plain transcripts, a folder of annotations alone is an aligner's output.
        if keys & taken or (written and not keys & recordings):
            left.append(file)
        else:
            others[file] = reader.read(file)
    reader.tiers.require_clear(root)
    annotated = dict(sorted((asked | others).items()))
    _refuse_doubles(annotated)
    drafted = {file: annotated.pop(file) for file in sorted(reader.drafts)}
    if left:
        log.warning(
            "%s%s is not read, for the recordings have other transcripts. --transcript_suffix=%s "
            "reads that kind instead.",
            left[0],
            f" (and {len(left) - 1:,} more)" if left[1:] else "",
            os.path.splitext(left[0])[1],
        )
    covered = _recordings(annotated) | ({_key(path) for path in reader.linked} - written)
    if config.needs_text:
        covered |= _recordings(drafted) - written
    else:  # Such a recording is read as one with no transcript.
        drafted = {f: rows for f, rows in drafted.items() if _key(rows[0].audio) not in recordings}
    plain_rows = 0
    for folder in folders:
        for chapter in folder.chapters:
            yield from sidecars.read_chapter(chapter, config)
        for pair in folder.pairs:
            if not (covered and _key(folder.path, pair.audio) in covered) and _counts(pair, config):
                plain_rows += all(pair)
                yield from sidecars.read_pair(folder.path, pair, config)
    if plain_rows and annotated:
        log.warning(
            "%s has %d plain transcripts and %d annotation files, and all are read. If the clips "
            "were cut from those recordings, choose one kind with --transcript_suffix.",
            *(root, plain_rows, len(annotated)),
        )
    # A file with none of the tiers is no loss if another has them for the same recording.
    with_rows = {
        row.audio for rows in annotated.values() for row in rows if isinstance(row, Utterance)
    }
    for _, rows in sorted((annotated | drafted).items()):
        is_empty = isinstance(rows[0], Rejection) and rows[0].kind == "missing_text"
        if not (is_empty and rows[0].audio in with_rows):
            yield from rows


def _counts(pair: sidecars.Pair, config: ReadingConfig) -> bool:
    """A file such as x.ts with no transcript is as likely something else as a recording."""
    is_known = pair.transcript or pair.audio.lower().endswith(COMMON_SUFFIXES)
    return bool(is_known or not config.needs_text)


def _key(*path: str) -> str:
    """Alike for a.wav and a.mp4, which hold one recording."""
    return name_key(os.path.splitext(os.path.abspath(os.path.join(*path)))[0])


def _names(annotation: str) -> set[str]:
    """The keys of the recordings beside it that it may be named for."""
    place = name_key(os.path.dirname(os.path.abspath(annotation)))
    return {os.path.join(place, name) for name in recording_names(annotation)}


def _with_plain_text(folders: Sequence[Folder], config: ReadingConfig) -> set[str]:
    pairs = {
        _key(folder.path, pair.audio)
        for folder in folders
        for pair in filter(all, folder.pairs)
        if not sidecars.holds_draft(
            os.path.join(folder.path, pair.transcript), config.text_encoding
        )
    }
    return pairs | {chapter for folder in folders for chapter in folder.chapters}


def _recordings(annotated: dict[str, list[Row]]) -> set[str]:
    return set(map(_key, {row.audio for rows in annotated.values() for row in rows}))


def _refuse_doubles(annotated: dict[str, list[Row]]) -> None:
    """Two files may share a recording only if they cover different stretches of it."""
    stretches: dict[str, list[tuple[float, float, str]]] = collections.defaultdict(list)
    for file, rows in annotated.items():
        spans: dict[str, tuple[float, float]] = {}
        for row in rows:
            if isinstance(row, Utterance) and row.offset is not None:
                start, end = spans.get(row.audio, (math.inf, 0))
                spans[row.audio] = (
                    min(start, row.offset),
                    max(end, row.offset + (row.duration or 0)),
                )
        for audio, span in spans.items():
            stretches[_key(audio)].append((*span, file))
    for found in stretches.values():
        for (_, end, first), (start, _, second) in itertools.pairwise(sorted(found)):
            if start < end - 1e-6:
                raise UserError(
                    f"{first} and {second} both transcribe the same recording. Choose one kind "
                    "with --transcript_suffix or --tier, or name the files that you want."
                )
