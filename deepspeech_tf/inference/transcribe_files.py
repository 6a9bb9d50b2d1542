"""`transcribe` on files and folders."""

import collections
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from deepspeech_tf.data.audio import open_audio
from deepspeech_tf.data.audio.loading import resampled
from deepspeech_tf.data.layouts import drafts
from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES, URL, walk_folders
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.output import formats
from deepspeech_tf.inference.output.formats import formatted, one_line, print_result
from deepspeech_tf.inference.output.tiers import LinkedAudio
from deepspeech_tf.inference.settings import TranscribeConfig
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.progress import Progress
from deepspeech_tf.storage.atomic import FileKept
from deepspeech_tf.storage.outputs import identity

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
                source = LinkedAudio(file, seconds[file], targets.get(file))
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


def find_audio(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The files, with each folder's audio in name order, and what is wrong with any argument."""
    files: list[str] = []
    problems: list[str] = []
    for argument in arguments:
        if os.path.isdir(argument):
            found = list(_audio_under(argument, problems))
            files += found
            if not found:
                problems.append(
                    f"{argument} holds no audio: name files of other suffixes yourself."
                )
        elif URL.match(argument) and not os.path.exists(argument):
            problems.append(f"{argument} is a URL: download it, and give that path.")
        elif not os.path.exists(argument):
            problems.append(f"{argument} does not exist: check the path.")
        else:
            files.append(argument)
    return files, problems


def _audio_under(folder: str, problems: list[str]) -> Iterator[str]:
    def note(error: OSError) -> None:
        problems.append(f"{error.filename} cannot be listed: {error.strerror}.")

    for parent, _, names in walk_folders(folder, note):
        for name in names:
            if name.lower().endswith(AUDIO_SUFFIXES):
                yield os.path.join(parent, name)


def copies_among(files: Sequence[str]) -> dict[str, str]:
    """A corpus takes a.wav and a.mp4 for one recording. Maps each such copy to the best format."""

    def rank(file: str) -> int:
        suffix = os.path.splitext(file)[1].lower()
        return (*AUDIO_SUFFIXES, suffix).index(suffix)

    best: dict[str, str] = {}
    chosen = {file: best.setdefault(stem_of(file), file) for file in sorted(files, key=rank)}
    return {file: other for file, other in chosen.items() if file != other}


def stem_of(file: str) -> str:
    return os.path.splitext(os.path.abspath(file))[0]


def output_paths(files: Sequence[str], suffix: str, output_dir: str | None) -> dict[str, Path]:
    """A path of its own for each file: beside it, or in the same layout under `output_dir`."""
    places = {file: Path(os.path.abspath(file)) for file in files}
    if output_dir is not None:
        root = os.path.commonpath([place.parent for place in places.values()])
        places = {file: output_dir / place.relative_to(root) for file, place in places.items()}
    # With a.wav and a.mp3 side by side, each keeps its whole name; so must a.wav.gz then.
    distinct = set(places.values())
    stems = collections.Counter(place.with_suffix("") for place in distinct)
    paths = {}
    for file, place in places.items():
        stem = place.with_suffix("")
        is_unique = stems[stem] == 1 and stem not in distinct
        paths[file] = Path(f"{stem if is_unique else place}{suffix}")
    return paths
