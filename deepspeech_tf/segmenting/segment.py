"""`segment`: a manifest of rows cut from long recordings, and a list of all that was dropped."""

import contextlib
import itertools
import logging
import math
import os
from collections.abc import Callable
from pathlib import Path

from deepspeech_tf.acoustic import Export
from deepspeech_tf.data.audio import open_audio
from deepspeech_tf.data.corpus import read_corpus, without_left_out
from deepspeech_tf.data.utterance import Rejection, Utterance
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.inputs import find_audio, stem_of
from deepspeech_tf.inference.output.formats import one_line
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.progress import Progress
from deepspeech_tf.segmenting.journal import Journal, JournaledRunner
from deepspeech_tf.segmenting.recordings import has_transcript, segment_each
from deepspeech_tf.segmenting.results import write_results
from deepspeech_tf.segmenting.settings import SegmentConfig
from deepspeech_tf.settings import given_settings, part
from deepspeech_tf.storage.atomic import explain_write_errors

log = logging.getLogger(__name__)

_FAILURES_SHOWN = 10

_Row = Utterance | Rejection


def segment_corpus(config: SegmentConfig) -> int:
    """Write all that can be kept, and return how many recordings could not be read."""
    rows = _read_rows(config)
    errors: dict[_Row, str] = {}

    def fail(row: _Row, error: str) -> None:
        errors[row] = error
        if len(errors) <= _FAILURES_SHOWN:
            log.error("%s", one_line(f"{row.file}:{row.line}: {error}"))

    for row in rows:
        if isinstance(row, Rejection):
            fail(row, f"{row.reason}; {row.cure}")
    config = _with_detector(config, rows)
    journal = Journal(config)
    keys = {row: journal.key(row) for row in rows if isinstance(row, Utterance)}
    left = {row: key for row, key in keys.items() if journal.get(key) is None}
    if done := len(keys) - len(left):
        log.info("Continuing: %d of %d recordings were done before.", done, len(keys))
    if left:
        _segment(left, journal, config, fail)
    results = {row: result for row, key in keys.items() if (result := journal.get(key))}
    write_results(results, errors, config)
    if errors:
        log.error("%d of %d recordings could not be read.", len(errors), len(rows))
    return len(errors)


def _read_rows(config: SegmentConfig) -> list[_Row]:
    """The rows, once all that could end the job hours later has been tried."""
    output = Path(config.output_file)
    if output.exists() and not output.is_file():
        raise UserError(f"--output_file={output} is not a regular file: name one.")
    folders = list(filter(os.path.isdir, config.files))
    for folder in folders:
        if output.resolve().is_relative_to(os.path.realpath(folder)):
            raise UserError(
                f"--output_file={output} lies in --files={folder}, where it would later be read "
                "in place of the recordings: write it outside that folder."
            )
    rows = list(read_corpus(config.files, config))
    _warn_of_unread(folders, rows)
    rows = without_left_out(rows)
    stored = Export(config.export_dir).decoder if config.searches else None
    is_asked = stored and part(DecoderConfig, config) != stored
    if is_asked and all(has_transcript(r) for r in rows if isinstance(r, Utterance)):
        log.warning("The decoding flags have no effect, since every recording has a transcript.")
    with explain_write_errors(output):
        output.parent.mkdir(parents=True, exist_ok=True)
    return rows


def _with_detector(config: SegmentConfig, rows: list[_Row]) -> SegmentConfig:
    """A model finds words in music too, and only a transcript or pyannote can show them false."""
    is_needed = any(isinstance(row, Utterance) and not has_transcript(row) for row in rows)
    name = config.speech_detector or ("pyannote" if is_needed else None)
    given = given_settings(config)
    given["speech_detector"] = name if config.speech_only else "level"
    return SegmentConfig(**given)


def _warn_of_unread(folders: list[str], rows: list[_Row]) -> None:
    """A folder is read as one corpus, which may be a manifest in it or only some of its folders."""
    if files := find_audio(folders)[0]:
        read = {stem_of(os.path.realpath(audio)) for audio in {row.audio for row in rows}}
        if unread := [file for file in files if stem_of(os.path.realpath(file)) not in read]:
            log.warning(
                "The corpus in its folder leaves out %s%s. To segment what is left out, name "
                "those files or their own folder in --files.",
                one_line(unread[0]),
                f" and {len(unread) - 1:,} more" if unread[1:] else "",
            )


def _segment(
    keys: dict[Utterance, str],
    journal: Journal,
    config: SegmentConfig,
    fail: Callable[[Utterance, str], None],
) -> None:
    lengths = [math.ceil(row.duration or _stated_seconds(row)) for row in keys]
    transcriber = Transcriber(config, config, without_pyannote="give --nospeech_only")
    runner = JournaledRunner(transcriber.batcher, journal, transcriber.spec.alphabet.num_classes)
    edges, number, shown = [0, *itertools.accumulate(lengths)], 0, 0

    def on_progress(seconds: float) -> None:
        nonlocal shown
        in_order = min(edges[number] + seconds, edges[number + 1])
        # The model takes clips by length, so at first it is far ahead of their order.
        ahead = min(transcriber.batcher.samples_done / transcriber.sample_rate, edges[-1])
        reached = int(max(shown, in_order, ahead))
        progress.advance(reached - shown, f"recording {number + 1}/{len(keys)}")
        shown = reached

    with Progress("segment", edges[-1], "second") as progress, contextlib.ExitStack() as stack:
        stack.callback(transcriber.cancel)  # Or Ctrl-C would wait for minutes of queued audio.
        results = segment_each(keys, transcriber, runner, config, on_progress)
        for row, result in zip(keys, results, strict=True):
            if isinstance(result, UserError):
                fail(row, str(result))
            else:
                journal.put(keys[row], result)
            on_progress(math.inf)
            number += 1


def _stated_seconds(row: Utterance) -> float:
    """For the progress alone. A fault of the audio is reported when it is read."""
    with contextlib.suppress(UserError), open_audio(row.audio) as recording:
        return max(recording.stated_seconds - (row.offset or 0), 0)
    return 0
