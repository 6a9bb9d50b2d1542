"""`transcribe` on files and folders."""

import collections
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from deepspeech_tf.config.inference import TranscribeConfig
from deepspeech_tf.data.audio import open_audio
from deepspeech_tf.data.audio.loading import resampled
from deepspeech_tf.data.layouts import drafts
from deepspeech_tf.errors import UserError
from deepspeech_tf.files import FileKept
from deepspeech_tf.inference.jobs.audio_files import copies_among, find_audio, output_paths
from deepspeech_tf.inference.output import formats
from deepspeech_tf.inference.output.formats import formatted, one_line, print_result
from deepspeech_tf.inference.output.tiers import Source
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.outputs import identity
from deepspeech_tf.progress import Progress

log = logging.getLogger(__name__)


def transcribe_files(config: TranscribeConfig, arguments: Sequence[str]) -> int:
    """Write every result that can be made, log the failures, and return how many there were."""
    files, problems = find_audio(arguments)
    several = len(arguments) > 1 or os.path.isdir(arguments[0])
    recordings = set(filter(None, map(identity, files)))
    has_tiers = config.output_format in formats.TIER_WRITERS
    if has_tiers:
        copies = copies_among(files)
        for copy, file in copies.items():
            log.warning("%s", one_line(f"{copy} is taken for a copy of {file}: if not, rename it."))
        files = [file for file in files if file not in copies]
    goes_beside_audio = several and (has_tiers or config.output_format in formats.SUBTITLE_WRITERS)
    writes_files = bool(config.output_dir or goes_beside_audio)
    if config.overwrite and not writes_files:
        raise UserError("--overwrite has no effect on standard output: add --output_dir.")
    for problem in problems:
        log.error("%s", one_line(problem))
    counts = collections.Counter(failed=len(problems))
    targets: dict[str, Path] = {}
    if files and writes_files:
        paths = output_paths(files, formats.SUFFIXES[config.output_format], config.output_dir)
        targets = {
            file: path
            for file, path in paths.items()
            if identity(path) not in recordings and drafts.may_write(path, config.overwrite)
        }
        files, counts["skipped"] = list(targets), len(paths) - len(targets)
    if files:
        counts.update(_write_results(config, files, targets, several))
    if counts["failed"] and several:
        log.error("%d of %d inputs failed.", counts["failed"], counts.total())
    if writes_files:
        place = f"under {config.output_dir}" if config.output_dir else "beside the audio"
        why = "may hold a person's work" if config.overwrite else "exist already"
        skipped = f", and skipped {counts['skipped']} that {why}" if counts["skipped"] else ""
        log.info("Wrote %d %s files %s%s.", counts["done"], config.output_format, place, skipped)
    return counts["failed"]


def _write_results(
    config: TranscribeConfig, files: list[str], targets: dict[str, Path], several: bool
) -> Iterator[str]:
    """For each file, whether it is done, skipped or failed."""
    transcriber = Transcriber(config, config)
    seconds: dict[str, float] = {}

    def samples(file: str) -> Iterator[np.ndarray]:
        with open_audio(file) as recording:

            def measured() -> Iterator[np.ndarray]:
                # Praat counts a sound's own samples, and resampling rounds their number.
                frames = 0
                for block in recording.blocks():
                    frames += len(block)
                    yield block
                seconds[file] = frames / recording.rate

            yield from resampled(measured(), recording.rate, transcriber.sample_rate)

    results = transcriber.transcribe_each(map(samples, files), config.n_best)
    with Progress("transcribe", len(files), "file") as progress:
        for file, result in zip(files, results, strict=True):
            progress.advance()
            try:
                if isinstance(result, UserError):
                    raise result
                source = Source(file, seconds[file], targets.get(file))
                text = formatted(result, config.output_format, file, config.max_line_width, source)
                if targets:
                    drafts.write_draft(targets[file], text, config.overwrite)
                elif several and config.output_format == "text":
                    print_result(f"{one_line(file)}\t{text}")
                else:
                    print_result(text)
                yield "done"
            except FileKept:
                yield "skipped"
            except UserError as error:
                log.error("%s", one_line(str(error)))
                yield "failed"
