"""For --fill_untranscribed: each recording's ELAN file or TextGrid, and what it leaves empty."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from deepspeech_tf.data.layouts.annotations import READERS, TIERED_SUFFIXES
from deepspeech_tf.data.layouts.annotations.document import require_within_limit
from deepspeech_tf.data.layouts.annotations.recordings import RecordingFinder
from deepspeech_tf.data.layouts.annotations.tiers import TierChoice, spans_of
from deepspeech_tf.data.layouts.drafts import Draft
from deepspeech_tf.data.layouts.paths import walk_folders
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.inputs import stem_of
from deepspeech_tf.inference.output.tiers import Original
from deepspeech_tf.inference.settings import TranscribeConfig
from deepspeech_tf.storage.outputs import identity

_SHORTEST_SECONDS = 0.5  # A shorter gap holds only the edges of the words beside it.


def is_annotation(file: str) -> bool:
    return file.lower().endswith(TIERED_SUFFIXES)


def require_outside(arguments: Sequence[str], output_dir: str, targets: Iterable[Path]) -> None:
    """A copy inside the corpus would be read beside its original."""
    places = {Path(output_dir).resolve(), *(target.parent.resolve() for target in targets)}
    for folder in {a if os.path.isdir(a) else os.path.dirname(a) or "." for a in arguments}:
        if any(place.is_relative_to(os.path.realpath(folder)) for place in places):
            raise UserError(
                f"--output_dir={output_dir} would put copies in {folder}, where they would be read "
                "beside their originals: choose a folder outside it."
            )


def find_originals(
    arguments: Sequence[str], files: Sequence[str], config: TranscribeConfig, problems: list[str]
) -> dict[str, tuple[str, Original | None]]:
    """By each annotation file, its recording. One of `files` that has none stands for itself."""
    finder, choice = RecordingFinder(), TierChoice(config.tier)
    wanted, annotated = {identity(file) for file in files}, set()
    stems: set[str] = set()
    found: dict[str, tuple[str, Original | None]] = {}
    for file, is_asked_for in dict(sorted(_annotations(arguments))).items():
        audio, _ = finder.of(file)
        try:
            require_within_limit(file)
            document = READERS[os.path.splitext(file)[1].lower()](file, config.text_encoding)
        except UserError as error:
            problems += [str(error)] * (is_asked_for or identity(audio) in wanted)
            annotated.add(identity(audio))
            continue
        audio, origin = finder.of(file, document.links)
        linked = [audio, *filter(None, (finder.linked(file, link) for link in document.links))]
        if not is_asked_for and not wanted & set(map(identity, linked)) - {None}:
            continue
        annotated.update(map(identity, linked))
        stems.add(stem_of(audio))
        if (draft := Draft(file, document)).is_checked:
            continue
        if not document.tiers and document.seconds:
            problems.append(f"{file} has no tier: add one in Praat, or remove the file.")
            continue
        tiers = choice.choose(file, document.tiers) if config.tier else document.tiers
        span = document.start + origin, (document.seconds or math.inf) + origin
        gaps = _gaps(
            [(a + origin, b + origin) for a, b in spans_of(tiers)], max(span[0], 0), span[1]
        )
        empty = [(start, end) for start, end in gaps if end - start >= _SHORTEST_SECONDS]
        names, record = {tier.name for tier in document.tiers}, draft.record
        found[file] = audio, Original(file, config.text_encoding, origin, empty, names, record)
    choice.require_clear(", ".join(arguments))
    others = (f for f in files if identity(f) not in annotated and stem_of(f) not in stems)
    return found | {file: (file, None) for file in others if not is_annotation(file)}


def transcribed(original: Original | None) -> list[tuple[float, float]]:
    return list(_gaps(original.empty, 0, math.inf)) if original else []


def _gaps(
    spans: Sequence[tuple[float, float]], first: float, last: float
) -> Iterator[tuple[float, float]]:
    for (_, start), (end, _) in itertools.pairwise([(first, first), *spans, (last, last)]):
        if (start := max(start, first)) < (end := min(end, last)):
            yield start, end


def _annotations(arguments: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each file, and whether it was asked for. One beside a named recording may be of another."""
    for argument in filter(os.path.exists, arguments):
        if os.path.isdir(argument):
            for folder, _, names in walk_folders(argument, lambda error: None):
                yield from ((os.path.join(folder, n), True) for n in names if is_annotation(n))
        elif is_annotation(argument):
            yield argument, True
        else:
            folder = os.path.dirname(argument)
            names = [name for name in os.listdir(folder or ".") if not name.startswith(".")]
            yield from ((os.path.join(folder, n), False) for n in names if is_annotation(n))
