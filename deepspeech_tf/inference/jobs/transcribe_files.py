"""`transcribe` on files and folders."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from deepspeech_tf.config.inference import TranscribeConfig
from deepspeech_tf.data.audio import stream_audio
from deepspeech_tf.errors import UserError
from deepspeech_tf.files import write_text
from deepspeech_tf.inference.jobs.audio_files import find_audio, output_paths
from deepspeech_tf.inference.output import formats
from deepspeech_tf.inference.output.formats import formatted, one_line, print_result
from deepspeech_tf.inference.output.tiers import Source
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.progress import Progress

log = logging.getLogger(__name__)


def transcribe_files(config: TranscribeConfig, arguments: Sequence[str]) -> int:
    """Write every result that can be made, log the failures, and return how many there were."""
    files, problems = find_audio(arguments)
    several = len(arguments) > 1 or os.path.isdir(arguments[0])
    targets: dict[str, Path] = {}
    has_tiers = config.output_format in formats.TIER_WRITERS
    goes_beside_audio = several and (has_tiers or config.output_format in formats.SUBTITLE_WRITERS)
    if files and (config.output_dir or goes_beside_audio):
        targets = output_paths(files, formats.SUFFIXES[config.output_format], config.output_dir)
    if has_tiers or not config.output_dir:
        # Subtitles beside the audio may be the user's own work, and tiers are made to be corrected.
        kept = {file: target for file, target in targets.items() if os.path.lexists(target)}
        cure = f"remove it, or give {'another ' if config.output_dir else ''}--output_dir"
        problems += [f"{path} exists: {cure}." for path in kept.values()]
        files = [file for file in files if file not in kept]
    for problem in problems:
        log.error("%s", one_line(problem))
    failures = len(problems) + (_write_results(config, files, targets, several) if files else 0)
    if failures and several:
        log.error("%d of %d inputs failed.", failures, len(files) + len(problems))
    return failures


def _write_results(
    config: TranscribeConfig, files: list[str], targets: dict[str, Path], several: bool
) -> int:
    transcriber = Transcriber(config, config)
    seconds: dict[str, float] = {}

    def measured(file: str) -> Iterator[np.ndarray]:
        samples = 0
        for block in stream_audio(file, transcriber.sample_rate):
            samples += len(block)
            yield block
        seconds[file] = samples / transcriber.sample_rate

    failures = 0
    results = transcriber.transcribe_each(map(measured, files), config.n_best)
    with Progress("transcribe", len(files), "file") as progress:
        for file, result in zip(files, results, strict=True):
            progress.advance()
            if isinstance(result, UserError):
                log.error("%s", one_line(str(result)))
                failures += 1
                continue
            source = Source(file, seconds[file], targets.get(file))
            text = formatted(result, config.output_format, file, config.max_line_width, source)
            if targets:
                write_text(targets[file], text)
            elif several and config.output_format == "text":
                print_result(f"{one_line(file)}\t{text}")
            else:
                print_result(text)
    if targets:
        place = f"under {config.output_dir}" if config.output_dir else "beside the audio"
        log.info("Wrote %d %s files %s.", len(files) - failures, config.output_format, place)
    return failures
