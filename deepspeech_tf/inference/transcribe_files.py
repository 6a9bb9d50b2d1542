"""`transcribe` on files and folders."""

import collections
import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from deepspeech_tf.data.layouts import drafts
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference import untranscribed
from deepspeech_tf.inference.inputs import copies_among, find_audio
from deepspeech_tf.inference.output import formats
from deepspeech_tf.inference.output.formats import formatted, one_line, print_result
from deepspeech_tf.inference.output.tiers import LinkedAudio, Original
from deepspeech_tf.inference.recordings import Transcribed, transcribe_recordings
from deepspeech_tf.inference.settings import TranscribeConfig
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.progress import Progress
from deepspeech_tf.storage.atomic import FileKept
from deepspeech_tf.storage.outputs import identity

log = logging.getLogger(__name__)


class _Job(NamedTuple):
    """Without a `target`, the result goes to standard output."""

    audio: str
    target: Path | None = None
    original: Original | None = None


def transcribe_files(config: TranscribeConfig, arguments: Sequence[str]) -> int:
    """Write every result that can be made, log the failures, and return how many there were."""
    files, problems = find_audio(arguments)
    several = len(arguments) > 1 or os.path.isdir(arguments[0])
    recordings = set(filter(None, map(identity, files)))
    has_tiers = config.output_format in formats.TIER_WRITERS
    if has_tiers:
        copies = copies_among([file for file in files if not untranscribed.is_annotation(file)])
        for copy, file in copies.items():
            log.warning("%s", one_line(f"{copy} is taken for a copy of {file}: if not, rename it."))
        files = [file for file in files if file not in copies]
    if config.audio_track is not None and (config.output_dir or not config.writes_lines):
        log.warning(
            "ELAN and a corpus read a video's default track. To correct and train on another, save "
            "it as a WAV file of the same name."
        )
    goes_beside_audio = several and (has_tiers or config.output_format in formats.SUBTITLE_WRITERS)
    writes_files = bool(config.output_dir or goes_beside_audio)
    if config.overwrite and not writes_files:
        raise UserError("--overwrite has no effect on standard output: add --output_dir.")
    jobs = [_Job(file) for file in files]
    if config.fill_untranscribed:
        jobs = _filling_jobs(config, arguments, files, problems)
    elif writes_files:
        paths = output_paths(files, formats.SUFFIXES[config.output_format], config.output_dir)
        jobs = list(itertools.starmap(_Job, paths.items()))
    for problem in problems:
        log.error("%s", one_line(problem))
    due = [
        job
        for job in jobs
        if not job.target
        or (
            identity(job.target) not in recordings
            and drafts.may_write(job.target, config.overwrite)
        )
    ]
    counts = collections.Counter(failed=len(problems), skipped=len(jobs) - len(due))
    if due:
        counts.update(_write_results(config, due, several))
    if counts["failed"] and several:
        log.error("%d of %d inputs failed.", counts["failed"], counts.total())
    if writes_files:
        place = f"under {config.output_dir}" if config.output_dir else "beside the audio"
        why = "may hold a person's work" if config.overwrite else "exist already"
        skipped = f", and skipped {counts['skipped']} that {why}" if counts["skipped"] else ""
        kind = "filled" if config.fill_untranscribed else config.output_format
        log.info("Wrote %d %s files %s%s.", counts["done"], kind, place, skipped)
    return counts["failed"]


def _filling_jobs(
    config: TranscribeConfig, arguments: Sequence[str], files: list[str], problems: list[str]
) -> list[_Job]:
    """A copy keeps its name and its format."""
    found, jobs = untranscribed.find_originals(arguments, files, config, problems), []
    for file, stem in output_paths(list(found), "", config.output_dir).items():
        audio, original = found[file]
        suffix = Path(file).suffix if original else formats.SUFFIXES[config.output_format]
        jobs.append(_Job(audio, stem.with_name(stem.name.removesuffix(suffix) + suffix), original))
    untranscribed.require_outside(
        arguments, config.output_dir or "", [j.target for j in jobs if j.target]
    )
    return jobs


def _write_results(config: TranscribeConfig, jobs: list[_Job], several: bool) -> Iterator[str]:
    """For each job, whether it is done, skipped or failed."""
    transcriber = Transcriber(config, config)
    files = ((job.audio, untranscribed.transcribed(job.original)) for job in jobs)
    results = transcribe_recordings(files, transcriber, config)
    with Progress("transcribe", len(jobs), "file") as progress:
        for job, result in zip(jobs, results, strict=True):
            progress.advance()
            try:
                if isinstance(result, UserError):
                    raise result
                _write(job, result, config, several)
                yield "done"
            except FileKept:
                yield "skipped"
            except UserError as error:
                log.error("%s", one_line(str(error)))
                yield "failed"


def _write(job: _Job, result: Transcribed, config: TranscribeConfig, several: bool) -> None:
    audio, target, original = job
    form = Path(original.file).suffix[1:].lower() if original else config.output_format
    source = LinkedAudio(audio, result.seconds, target, config.one_channel, original)
    text = formatted(result.transcript, form, audio, config.max_line_width, source)
    if not target:
        print_result(f"{one_line(audio)}\t{text}" if several and form == "text" else text)
        return
    copied = {name: original.record.get(name) for name in original.tier_names} if original else {}
    drafts.write_draft(target, text, config.overwrite, copied)
    if original and not result.transcript.words:
        message = (
            f"No untranscribed speech was found in {original.file}. If a tier of notes "
            "covers it, name the tiers of speech in --tier."
        )
        log.info("%s", one_line(message))


def output_paths(files: Sequence[str], suffix: str, output_dir: str | None) -> dict[str, Path]:
    """A path of its own for each file: beside it, or in the same layout under `output_dir`."""
    places = {file: Path(os.path.abspath(file)) for file in files}
    if places and output_dir is not None:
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
