"""`search`: the places in some recordings where words or phrases may be said, best first."""

import bisect
import collections
import contextlib
import glob
import logging
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from deepspeech_tf.acoustic import Export
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.data.audio import stream_row
from deepspeech_tf.data.corpus import read_corpus
from deepspeech_tf.data.layouts.annotations.recordings import is_recording
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import LeftOut, Utterance
from deepspeech_tf.decoding.keywords import Keyword
from deepspeech_tf.decoding.scorers import spell_word
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.decoding.words import Word, text_of
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.inputs import find_audio
from deepspeech_tf.inference.long_audio.emissions import Emissions
from deepspeech_tf.inference.output.formats import one_line
from deepspeech_tf.inference.settings import ExportedModelConfig
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.progress import Progress
from deepspeech_tf.segmenting.search_index import Piece, SearchIndex, pieces_of
from deepspeech_tf.segmenting.search_results import Hit, require_replaceable, write_hits
from deepspeech_tf.settings import given_settings, part, setting
from deepspeech_tf.storage.outputs import identity

log = logging.getLogger(__name__)

# The log-odds of a hit, chosen on dev sets: with no cost, for each unit of cost, and where the
# transcript has this word, or has others that are not in doubt.
_ODDS, _PER_COST, _IF_WRITTEN, _IF_OTHERS = 1.5, -1.4, 2.0, -2.0
_LEAST_SCORE, _WEAK_SCORE = 0.001, 0.01
_MOST_COST = (math.log(_LEAST_SCORE) - _ODDS) / _PER_COST
_IF_NOT_SAID = 0.02  # How much less likely someone is to search for a word that is never said.
_CONTEXT_SECONDS = 2.5
_MOST_SECONDS_PER_LETTER = 0.5
MAX_LETTERS = 200


@dataclass(frozen=True, kw_only=True)
class KeywordSearchConfig(ExportedModelConfig, DecoderConfig, ReadingConfig):
    """Searching."""

    files: tuple[str, ...] = setting(
        (),
        "Recordings or folders of them, which are searched whole, or manifests, whose rows are.",
        required=True,
        is_path=True,
    )
    words: tuple[str, ...] = setting((), "The words or phrases to look for.", required=True)
    output_file: str | None = setting(
        None,
        "Where to write a JSON line for each hit, if not to standard output. A name that ends in "
        ".html gets a page with clips to play.",
        is_output=True,
    )
    min_score: float = setting(
        0.1,
        "Leave out hits that score lower. Lower it to miss less.",
        at_least=_LEAST_SCORE,
        at_most=1,
    )

    @property
    def needs_text(self) -> bool:
        return False


def search(config: KeywordSearchConfig) -> int:
    """Write every hit that can be found, and return how many words and recordings failed."""
    export, problems = Export(config.export_dir), list[str]()
    keywords = dict(_keywords(config.words, export.spec, problems))
    rows = _distinct(_rows(config, problems)) if keywords else []
    if config.output_file:
        require_replaceable(
            config.output_file, {*config.files, *(os.path.dirname(r.audio) for r in rows)}
        )
    for problem in problems:
        log.error("%s", one_line(problem))
    if not rows:
        return len(problems)
    index = SearchIndex(export, config, config.speech_detector)
    hits: list[Hit] = []
    unheard = []
    for row in rows:
        found = _hits_in(row, index.pieces(row), keywords, export.spec)
        unheard.append(row) if found is None else hits.extend(found)
    for row, pieces in _listen(unheard, index, config) if unheard else ():
        try:
            hits += _hits_in(row, pieces, keywords, export.spec) or []
        except UserError as error:
            problems.append(str(error))
            log.error("%s", one_line(str(error)))
    hits = sorted(_normalised(hits), key=lambda hit: (-hit.score, hit.row.audio, hit.start))
    shown = [hit for hit in hits if hit.score >= config.min_score]
    write_hits(shown, list(keywords), config.output_file)
    if weaker := sum(_WEAK_SCORE <= hit.score < config.min_score for hit in hits):
        log.info("--min_score=%g adds %s less likely.", _WEAK_SCORE, f"{weaker:,}")
    return len(problems)


def _keywords(
    words: Sequence[str], spec: ModelSpec, problems: list[str]
) -> Iterator[tuple[str, Keyword]]:
    for word in dict.fromkeys(filter(None, map(str.strip, words))):
        try:
            if len(word) > MAX_LETTERS:
                raise UserError(f"--words has a phrase of over {MAX_LETTERS} letters: shorten it.")
            text = spell_word(word, "--words", spec.alphabet, spec.text)
            yield word, Keyword(text, spec.alphabet)
        except UserError as error:
            problems.append(str(error))


def _rows(config: KeywordSearchConfig, problems: list[str]) -> Iterator[Utterance]:
    has_manifest = False
    for name in config.files:
        files, faults = find_audio([name])
        is_manifest = os.path.isfile(name) and not is_recording(name)
        if not is_manifest and (files or not glob.has_magic(name)):
            problems += faults
            yield from (Utterance(file, "", file, 1) for file in files)
            continue
        has_manifest = True
        try:
            for row in read_corpus([name], config):
                if isinstance(row, Utterance):
                    yield Utterance(
                        row.audio, "", "", 0, row.offset, row.duration, channel=row.channel
                    )
                elif isinstance(row, LeftOut):  # It has no times, and a search needs no text.
                    yield Utterance(row.audio, "", "", 0)
                else:
                    problems.append(f"{row.file}:{row.line}: {row.reason}; {row.cure}")
        except UserError as error:
            problems.append(str(error))
    for flag in () if has_manifest else given_settings(part(ReadingConfig, config)):
        log.warning("--%s has no effect, as recordings and folders are searched whole.", flag)


def _distinct(rows: Iterable[Utterance]) -> list[Utterance]:
    """Each once, however it was named, and no part of a recording that is searched whole."""
    found = {(identity(row.audio) or row.audio, row.part): row for row in reversed(list(rows))}
    whole = {file for file, span in found if span == (None, None)}
    return [
        r
        for (file, span), r in reversed(found.items())
        if span == (None, None) or file not in whole
    ]


def _listen(
    rows: Sequence[Utterance], index: SearchIndex, config: KeywordSearchConfig
) -> Iterator[tuple[Utterance, Iterator[Piece]]]:
    """Each row's pieces from the model, which enter the cache as they are read."""
    log.info("Listening to %s recordings. Later searches of them take moments.", f"{len(rows):,}")
    transcriber = Transcriber(config, config)
    recordings = (transcriber.segments(stream_row(row, transcriber.sample_rate)) for row in rows)
    with Progress("search", len(rows), "recording") as progress, contextlib.ExitStack() as stack:
        stack.callback(transcriber.cancel)  # Or Ctrl-C would wait for minutes of queued audio.
        for row, emissions in zip(rows, transcriber.emissions(recordings), strict=True):
            yield row, index.add(row, pieces_of(_shown(emissions, progress), transcriber))
            progress.advance()


def _shown(emissions: Iterator[Emissions], progress: Progress) -> Iterator[Emissions]:
    for heard in emissions:
        progress.advance(0, f"and {tqdm.format_interval(heard.end)} of the next")
        yield heard


def _hits_in(
    row: Utterance,
    pieces: Iterable[Piece | None],
    keywords: dict[str, Keyword],
    spec: ModelSpec,
) -> list[Hit] | None:
    """None if a piece is missing."""
    labels = set().union(*(keyword.labels for keyword in keywords.values()))
    hits = []
    for piece in pieces:
        if piece is None:
            return None
        costs = piece.costs_of(labels)
        for word, keyword in keywords.items():
            for first, stop, cost in keyword.spots(costs, _MOST_COST):
                start, end = piece.times[first], piece.times[stop - 1] + spec.model.frame_seconds
                score, context = _judged(keyword.text, cost, start, end, piece.words)
                # The frames leave out the pauses, and a word does not span a long one.
                is_brief = end - start <= 1 + _MOST_SECONDS_PER_LETTER * len(keyword.text)
                if score >= _LEAST_SCORE and is_brief:
                    times = (round(float(at) + (row.offset or 0), 3) for at in (start, end))
                    hits.append(Hit(row, word, next(times), next(times), score, context))
    return hits


def _normalised(hits: Sequence[Hit]) -> Iterator[Hit]:
    """Keyword-specific normalisation: a word that fits nowhere well is still likely to be said."""
    in_none: dict[str, float] = collections.defaultdict(lambda: 1.0)
    for hit in hits:
        in_none[hit.word] *= 1 - hit.score
    for hit in hits:
        yield hit._replace(score=round(hit.score / (1 - (1 - _IF_NOT_SAID) * in_none[hit.word]), 4))


def _judged(
    text: str, cost: float, start: float, end: float, words: Sequence[Word]
) -> tuple[float, tuple[str, str, str]]:
    """A spot's score, and its context."""
    edges = start - _CONTEXT_SECONDS, start, end, end + _CONTEXT_SECONDS
    earliest, first, stop, latest = (
        bisect.bisect(words, at, key=lambda word: (word.start + word.end) / 2) for at in edges
    )
    if first == stop:  # It lies within a longer word.
        first = bisect.bisect(words, start, key=lambda word: word.end)
        stop = max(bisect.bisect_left(words, end, key=lambda word: word.start), first)
        earliest, latest = min(earliest, first), max(latest, stop)
    odds, there = _ODDS + _PER_COST * cost, text_of(words[first:stop])
    if there == text:
        odds += _IF_WRITTEN
    elif there and not any(word.is_doubtful for word in words[first:stop]):
        odds += _IF_OTHERS
    whole, before = text_of(words[earliest:latest]), len(text_of(words[earliest:stop])) - len(there)
    return 1 / (1 + math.exp(-odds)), (whole[:before], there, whole[before + len(there) :])
